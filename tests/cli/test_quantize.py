"""`decisor quantize`: what it writes, what it refuses, and what it leaves behind when it cannot finish."""

import hashlib
import json
import math
import random
import resource
import shutil
import signal
import statistics
import struct
import subprocess
import time
from contextlib import closing

import pytest
from helpers import ATTENTION, NOUL, ORDER, RECURRENT, STOCK, Copy, ask, assert_refused, build_setting
from mock_hub import MockHub, read_folder
from reference.json_files import read_json
from reference.manifest import MANIFEST, seal
from support import MODEL3_NAMES, MODEL_NAMES, MODELS, MODELS3, PROGRAM, REQUESTS3, probabilities

PACKAGES = [MODELS / name for name in MODEL_NAMES] + [MODELS3 / name for name in MODEL3_NAMES]
WORDS = ["order", "came", "late", "and", "broken", "please", "refund", "my", "money", "thanks", "it", "works"]
TEAM = {"type": "choice", "instructions": "Who takes it?", "criteria": {"sales": None, "repairs": None, "nobody": None}}


def sample_lines(count, seed=0):
    generator = random.Random(seed)
    states = [f"{number} {' '.join(generator.choices(WORDS, k=12))}" for number in range(count)]
    return [json.dumps({"state": state, "questions": {"late": NOUL, "team": TEAM}}) for state in states]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "samples.jsonl"
    path.write_text("\n".join(sample_lines(40)))
    return path


def quantize(decisor, model, folder, *flags, **options):
    return json.loads(decisor("quantize", "-m", model, "-o", folder, "--json", *flags, **options).stdout)


def digests(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def single(value):
    return struct.unpack("<f", struct.pack("<f", value))[0]


def stored(value, dtype):
    """The nearest number of that type; ties go to even."""
    if dtype == "BF16":
        fraction, exponent = math.frexp(value)
        return math.ldexp(round(fraction * 256), exponent - 8)
    return struct.unpack("<e", struct.pack("<e", value))[0] if dtype == "F16" else single(value)


class Weights:
    """A package's tensors, read as the formats' descriptions say."""

    def __init__(self, folder):
        self.entries = {}
        for path in folder.rglob("model*.safetensors"):
            content = path.read_bytes()
            start = 8 + int.from_bytes(content[:8], "little")
            for name, entry in json.loads(content[8:start]).items():
                if name != "__metadata__":
                    begin, end = entry["data_offsets"]
                    self.entries[name] = (entry["dtype"], entry["shape"], content[start + begin : start + end])

    def rows(self, name):
        dtype, shape, data = self.entries[name]
        code = {"F32": "f", "F16": "e", "BF16": "H", "I32": "I", "I64": "q"}[dtype]
        values = struct.unpack(f"<{math.prod(shape)}{code}", data)
        if dtype == "BF16":
            values = struct.unpack(f"<{len(values)}f", struct.pack(f"<{len(values)}I", *(v << 16 for v in values)))
        return [list(values[at : at + shape[-1]]) for at in range(0, len(values), shape[-1])]

    def parts(self, name):
        """A quantized matrix's levels, scales and zero points, row by row."""
        levels = [[word >> 4 * i & 15 for word in row for i in range(8)] for row in self.rows(f"{name}_packed")]
        words = self.rows(f"{name}_zero_point")
        zeros = [[word >> 4 * (n % 8) & 15 for word in words[n // 8]] for n in range(len(levels))]
        return levels, self.rows(f"{name}_scale"), zeros

    def matrix(self, name):
        if name in self.entries:
            return self.rows(name)
        levels, scales, zeros = self.parts(name)
        group = len(levels[0]) // len(scales[0])
        rows = zip(levels, scales, zeros, strict=True)
        return [[(a - b[k // group]) * s[k // group] for k, a in enumerate(row)] for row, s, b in rows]


def round_as_the_library(weights, dtype):
    low, high = min(*weights, 0), max(*weights, 0)
    scale = stored(single(single(high - low) / 15), dtype)
    zero = round(min(max(single(-8 - single(low / scale)), -8), 7))
    return [min(max(round(single(single(w / scale) + zero)), -8), 7) + 8 for w in weights], scale, zero + 8


@pytest.mark.parametrize("source", [ATTENTION, MODELS / "stock-qwen3"], ids=["BF16", "F16"])
def test_plain_rounding_follows_the_librarys_rule(decisor, tmp_path, source):
    report = quantize(decisor, source, tmp_path / "new", "--method", "rtn")
    before, after = Weights(source), Weights(tmp_path / "new")
    projections = [name for name in before.entries if name.endswith("_proj.weight")]
    assert (report["group_size"], report["quantized_matrices"], report["unfit_matrices"]) == (32, len(projections), 0)
    for name, entry in before.entries.items():
        if name not in projections:
            assert after.entries[name] == entry
            continue
        assert name not in after.entries
        assert after.rows(f"{name}_shape") == [entry[1]]
        for row, levels, scales, zeros in zip(before.rows(name), *after.parts(name), strict=True):
            for g, at in enumerate(range(0, len(row), 32)):
                assert (levels[at : at + 32], scales[g], zeros[g]) == round_as_the_library(row[at : at + 32], entry[0])


def test_biases_are_copied_and_the_integer_kernels_add_them(decisor, tmp_path):
    source, new = MODELS / "stock-qwen2", tmp_path / "new"
    quantize(decisor, source, new)
    before, after = ({k: v for k, v in Weights(f).entries.items() if k.endswith(".bias")} for f in (source, new))
    assert len(before) == 6 and after == before
    exact, fast = (ask(decisor, new, ORDER, "--precision", name)["answers"].values() for name in ("f32", "q8"))
    for wanted, given in zip(exact, fast, strict=True):
        assert probabilities(given) == pytest.approx(probabilities(wanted), abs=0.02)


LOUD = (3, 17, 40)  # channels


def plant_outliers(copy):
    """Makes a few channels of every scalable input 16 times as large, and their weights as much smaller."""
    header, data = copy.read_weights("model.safetensors")
    weights = Weights(copy.folder)
    readers = ("q_proj", "k_proj", "v_proj", "in_proj", "gate_proj", "up_proj", "down_proj")
    for name, entry in header.items():
        if ".layers." not in name or name.startswith("mtp"):
            continue
        rows = weights.rows(name)
        for channel in LOUD:
            if name.endswith("layernorm.weight"):
                rows[0][channel] = (1 + rows[0][channel]) * 16 - 1
            for row in rows if any(reader in name for reader in readers) else []:
                row[channel] /= 16
            if "up_proj" in name:
                rows[channel] = [value * 16 for value in rows[channel]]
        kept_bytes = {"F32": 4, "BF16": 2}[entry["dtype"]]
        values = (struct.pack("<f", stored(value, entry["dtype"]))[-kept_bytes:] for row in rows for value in row)
        data[slice(*entry["data_offsets"])] = b"".join(values)
    copy.write_weights("model.safetensors", header, data)


@pytest.fixture(scope="module")
def loud(decisor, tmp_path_factory, samples):
    """A Qwen3.5 with outliers, and its AWQ form."""
    parent = tmp_path_factory.mktemp("loud")
    copy = Copy(MODELS / "stock-qwen35", parent)
    plant_outliers(copy)
    quantize(decisor, copy.folder, parent / "awq", "--samples", samples)
    return copy.folder, parent / "awq"


def as_seen_by_the_residual(weights, layer, module):
    """A projection with its norm multiplied in, which no folding may change."""
    norm = "post_attention_layernorm" if module.startswith("mlp") else "input_layernorm"
    (factors,) = weights.rows(f"{layer}{norm}.weight")
    rows = weights.matrix(f"{layer}{module}.weight")
    return [[value * (1 + factor) for value, factor in zip(row, factors, strict=True)] for row in rows]


def slope(old, new):
    return sum(a * b for a, b in zip(old, new, strict=True)) / sum(a * a for a in old)


def column_slopes(old, new):
    return list(map(slope, zip(*old, strict=True), zip(*new, strict=True)))


def test_folding_leaves_the_function_unchanged(loud):
    """Up to rounding, which is noise around a slope of 1, while the scales are far from 1."""
    before, after = map(Weights, loud)
    layers = [name.removesuffix("mlp.up_proj.weight") for name in before.entries if "mlp.up_proj" in name]
    checked = set()
    for layer in (layer for layer in layers if not layer.startswith("mtp")):
        for norm in ("input_layernorm", "post_attention_layernorm"):
            (old,), (new,) = (weights.rows(f"{layer}{norm}.weight") for weights in (before, after))
            assert all((1 + old[channel]) / (1 + new[channel]) > 3 for channel in LOUD)
        for name in (name for name in before.entries if name.startswith(layer)):
            module = name.removeprefix(layer).removesuffix(".weight")
            if not module.endswith(("q_proj", "k_proj", "v_proj", "gate_proj")) and "in_proj" not in module:
                continue
            checked.add(module)
            old, new = (as_seen_by_the_residual(weights, layer, module) for weights in (before, after))
            if module.endswith(("in_proj_a", "in_proj_b")):
                assert sum(new, []) == pytest.approx(sum(old, []), rel=2**-8)
            else:
                assert column_slopes(old, new) == pytest.approx([1] * len(old[0]), abs=0.15)

        ups = map(slope, *(as_seen_by_the_residual(weights, layer, "mlp.up_proj") for weights in (before, after)))
        downs = column_slopes(*(weights.matrix(f"{layer}mlp.down_proj.weight") for weights in (before, after)))
        assert all(downs[channel] > 3 for channel in LOUD)
        assert [up * down for up, down in zip(ups, downs, strict=True)] == pytest.approx([1] * len(downs), abs=0.15)
    assert len(checked) == 8


def changes(decisor, original, quantized, lines):
    """For each question, its largest change in a probability, and whether its answer is the same."""
    found = []
    for line in lines:
        answers = [
            ask(decisor, model, line, "--precision", "f32")["answers"].values() for model in (original, quantized)
        ]
        for old, new in zip(*(map(probabilities, each) for each in answers), strict=True):
            found.append((max(abs(old[key] - new[key]) for key in old), max(old, key=old.get) == max(new, key=new.get)))
    return found


def test_awq_beats_plain_rounding_and_the_report_is_true(decisor, tmp_path, loud):
    original, awq = loud
    lines = sample_lines(8, seed=1)
    report = quantize(decisor, original, tmp_path / "rtn", "--method", "rtn", "--samples", "-", stdin="\n".join(lines))
    plain, same = zip(*changes(decisor, original, tmp_path / "rtn", lines), strict=True)
    careful, _ = zip(*changes(decisor, original, awq, lines), strict=True)
    assert statistics.mean(careful) < statistics.mean(plain) * 2 / 3

    agreement = report["agreement"]
    assert (agreement["requests"], agreement["questions"], agreement["same_answers"]) == (8, 16, sum(same))
    assert agreement["mean_change"] == pytest.approx(statistics.mean(plain), abs=1e-6)
    assert agreement["largest_change"] == pytest.approx(max(plain), abs=1e-6)
    assert report["bytes"] == sum(path.stat().st_size for path in (tmp_path / "rtn").iterdir())


@pytest.mark.parametrize("source", PACKAGES, ids=lambda path: path.name)
def test_every_family_verifies_and_answers(decisor, tmp_path, source):
    new = tmp_path / "new"
    quantize(decisor, source, new)
    assert digests(new).keys() == digests(source).keys()
    files = json.loads(decisor("verify", new, "--json").stdout)["files"]
    assert ask(decisor, new, ORDER)["answers"].keys() == ORDER["questions"].keys()
    for index in new.rglob("*.index.json"):
        assert read_json(index)["weight_map"].keys() == Weights(new).entries.keys()
    if not (source / MANIFEST).exists():
        return

    assert all(file["verified"] for file in files if file["name"] != MANIFEST)
    old, manifest = read_json(source / MANIFEST), read_json(new / MANIFEST)
    assert manifest["model_name"] == old["model_name"] + "-W4A16-AWQ"
    assert manifest["parameters"] == old["parameters"]
    assert manifest["identity"]["model_sha256"] != old["identity"]["model_sha256"]
    seal(shutil.copytree(new, tmp_path / "sealed"))
    sealed = read_json(tmp_path / "sealed" / MANIFEST)
    for field in ("identity", "files_sha256", "files_bytes", "score_bias", "calibration"):
        assert manifest.get(field) == sealed.get(field)


@pytest.mark.parametrize("name", ["d3-noncausal", "d3-bidir"])
def test_samples_may_be_long_or_hold_pictures(decisor, tmp_path, name):
    pictured = next(request for request in REQUESTS3.values() if request.get("images"))
    lines = [json.dumps(pictured), json.dumps({"state": " ".join(WORDS * 30), "questions": {"late": NOUL}})]
    reads_images = "image" in json.loads(decisor("inspect", MODELS3 / name, "--json").stdout)["modalities"]
    if not reads_images:
        pytest.skip("this build reads no images")
    report = quantize(decisor, MODELS3 / name, tmp_path / "new", "--samples", "-", stdin="\n".join(lines))
    assert report["calibration"]["requests"] - report["calibration"]["built_in_requests"] == 2
    assert ask(decisor, tmp_path / "new", pictured)["answers"].keys() == pictured["questions"].keys()


def test_bytes_depend_on_neither_threads_nor_the_form_of_the_samples(decisor, tmp_path):
    lines = sample_lines(10)
    rows = [json.loads(line) | {"id": number, "labels": {"late": True}} for number, line in enumerate(lines)]
    forms = {
        1: "\n".join(lines),
        2: "\ufeff" + "\r\n\r\n".join(map(json.dumps, reversed(rows + rows))),
        5: json.dumps(rows, indent=2),
    }
    for threads, text in forms.items():
        report = quantize(
            decisor, RECURRENT, tmp_path / str(threads), "--threads", threads, "--samples", "-", stdin=text
        )
        assert report["calibration"]["requests"] - report["calibration"]["built_in_requests"] == 8
        assert (report["agreement"]["requests"], report["agreement"]["built_in_requests"]) == (2, 0)
        assert digests(tmp_path / str(threads)) == digests(tmp_path / "1")


def test_a_state_that_was_calibrated_on_is_never_measured(decisor, tmp_path):
    lines = [json.dumps({"state": "late", "questions": {"q": NOUL | {"instructions": word}}}) for word in WORDS]
    result = decisor("quantize", STOCK, "-o", tmp_path / "new", "--samples", "-", stdin="\n".join(lines))
    assert "built-in questions that it did not calibrate on" in result.stdout
    assert "standard input is short" in result.stderr
    assert "not a multiple of 32" in result.stderr


def test_only_files_that_the_manifest_vouches_for_are_copied(decisor, tmp_path):
    copy = Copy(ATTENTION, tmp_path)
    for name in ("LICENSE", "README.md", "code.py"):
        (copy.folder / name).write_text(name)
    copy.seal()
    (copy.folder / "README.md").unlink()
    (copy.folder / "code.py").write_text("altered")
    (copy.folder / "notes.txt").write_text("unlisted")
    result = decisor("quantize", copy.folder, "-o", tmp_path / "new")
    assert "--samples FILE" in result.stderr
    assert "differ from the original's manifest: code.py" in result.stderr
    assert digests(tmp_path / "new").keys() == digests(ATTENTION).keys() | {"LICENSE"}


def test_listed_files_that_decisor_never_reads_are_fetched(decisor, tmp_path):
    if build_setting("DECISOR_HUB") != "ON":
        pytest.skip("this build downloads nothing")
    copy = Copy(ATTENTION, tmp_path)
    (copy.folder / "LICENSE").write_text("terms")
    copy.seal()
    with closing(MockHub()) as hub:
        hub.publish("acme/tiny", read_folder(copy.folder))
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path / "hub"), "no_proxy": "*"}
        quantize(decisor, "acme/tiny", tmp_path / "new", "--method", "rtn", env=env)
    assert digests(tmp_path / "new").keys() == digests(copy.folder).keys()
    assert not any(path.is_symlink() for path in (tmp_path / "new").rglob("*"))


GOOD = sample_lines(1)[0]


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        (f"{GOOD}\n\n{GOOD[:-3]}\n", ["line 3: invalid JSON"]),
        (f'{GOOD}\n{{"state": "x"}}', ["line 2", "questions"]),
        (f'{GOOD}\n{{"state": "x", "questions": {{"q": {{"type": "essay"}}}}}}', ["line 2", 'question "q"']),
        (f"{GOOD}\n" + json.dumps({"state": "x " * 9000, "questions": {"q": NOUL}}), ["line 2", "tokens"]),
        (f"[{GOOD}, 7]", ["request 2"]),
        ("\n\n", ["no questions"]),
    ],
    ids=["syntax", "no-questions", "question", "too-long", "array", "empty"],
)
def test_bad_samples_are_refused_by_line(decisor, tmp_path, text, causes):
    result = decisor("quantize", ATTENTION, "-o", tmp_path / "new", "--samples", "-", stdin=text, status=2)
    assert_refused(result, "standard input", *causes)
    assert not any(tmp_path.iterdir())


def test_wrong_usage_is_refused(decisor, tmp_path):
    new = tmp_path / "new"
    assert_refused(decisor("quantize", STOCK, status=2), "-o DIR")
    assert_refused(decisor("quantize", STOCK, "-o", "", status=2), "empty")
    assert_refused(decisor("quantize", STOCK, "-o", new, "--method", "gptq", status=2), "gptq", "awq or rtn")
    assert_refused(decisor("quantize", STOCK, "-o", new, "--samples", tmp_path / "absent", status=2), "absent")
    assert not any(tmp_path.iterdir())


def test_a_quantized_source_is_refused(decisor, tmp_path):
    for source in (STOCK, ATTENTION):
        quantize(decisor, source, tmp_path / source.name, "--method", "rtn")
        result = decisor("quantize", tmp_path / source.name, "-o", tmp_path / "twice", status=2)
        assert_refused(result, "already quantized", "compressed-tensors")
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mlx-4bit", "MLX"),
        ("mlx-float", "MLX"),
        ("onnx-script", "ONNX"),
        ("fp8", "already quantized"),
        ("lora", "LoRA"),
    ],
)
def test_a_conversion_or_an_adapter_is_refused(decisor, tmp_path, name, cause):
    formats = MODELS.parent / "formats"
    base = read_json(formats / "lora" / MANIFEST)["base"]
    repository = tmp_path / f"models--{base['repo_id'].replace('/', '--')}"
    shutil.copytree(formats / "lora-base", repository / "snapshots" / base["revision"])
    result = decisor("quantize", formats / name, "-o", tmp_path / "new", env={"HF_HUB_CACHE": str(tmp_path)}, status=2)
    assert_refused(result, cause)
    assert list(tmp_path.iterdir()) == [repository]


@pytest.mark.parametrize("method", ["awq", "rtn"])
def test_weights_that_are_not_finite_are_refused(decisor, tmp_path, method):
    copy = Copy(STOCK, tmp_path)
    copy.fill("model.safetensors", "model.layers.1.self_attn.v_proj.weight", math.nan, row=5)
    assert_refused(decisor("quantize", copy.folder, "-o", tmp_path / "new", "--method", method, status=1), "not finite")
    assert list(tmp_path.iterdir()) == [copy.folder]


def test_nothing_of_the_users_is_replaced(decisor, tmp_path):
    copy = Copy(STOCK, tmp_path)
    (tmp_path / "file").write_text("mine")
    (tmp_path / "dangling").symlink_to("nowhere")
    before = digests(tmp_path)
    for name in (copy.folder.name, "file", "dangling"):
        assert_refused(decisor("quantize", copy.folder, "-o", tmp_path / name, status=2), name, "already exists")
    assert digests(tmp_path) == before

    (tmp_path / "empty").mkdir(mode=0o700)
    (tmp_path / "link").symlink_to("empty")
    for name in ("link/", "deep/er/new"):
        quantize(decisor, copy.folder, f"{tmp_path}/{name}", "--method", "rtn")
        assert (tmp_path / name / "config.json").is_file()
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "empty").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("limit", [100, 100_000])
def test_a_full_disk_leaves_nothing(decisor, tmp_path, limit):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    result = decisor("quantize", ATTENTION, "-o", tmp_path / "new", preexec_fn=fill_disk, status=1)
    assert_refused(result, "cannot write", str(tmp_path / "new"))
    assert not any(tmp_path.iterdir())


@pytest.fixture
def midway(environment, tmp_path, samples):
    """A run into `new`, stopped once it has begun to write."""
    words = [PROGRAM, "quantize", STOCK, "-o", tmp_path / "new", "--samples", samples, "--isa", "scalar", "--threads=1"]
    with subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not any(tmp_path.glob(".new*/config.json")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        yield process
        process.kill()


def test_an_interrupted_run_leaves_nothing(tmp_path, midway):
    midway.terminate()
    midway.send_signal(signal.SIGCONT)
    assert midway.wait() == -signal.SIGTERM
    assert not any(tmp_path.iterdir())


def test_the_next_run_clears_up_after_a_kill(decisor, tmp_path, midway):
    assert_refused(decisor("quantize", ATTENTION, "-o", tmp_path / "new", status=2), "another process")
    midway.kill()
    midway.wait()
    assert not (tmp_path / "new").exists()
    quantize(decisor, ATTENTION, tmp_path / "new", "--method", "rtn")
    assert list(tmp_path.iterdir()) == [tmp_path / "new"]
    assert digests(tmp_path / "new").keys() == digests(ATTENTION).keys()


def test_a_folder_that_appears_meanwhile_is_kept(tmp_path, midway):
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "mine").touch()
    midway.send_signal(signal.SIGCONT)
    assert midway.wait() == 1
    assert list((tmp_path / "new").iterdir()) == [tmp_path / "new" / "mine"]
