"""GGUF files of each layout and type against Transformers, and the ways to name one."""

import json
import shutil
import statistics

import pytest
from gguf_editor import Editor, floats, value
from helpers import ISAS, ORDER, ask, assert_refused, rows, send, skip_unless_cpu_runs
from support import GGUF, GGUF_NAMES, MODELS, REQUESTS, REQUESTS3, ROOT, expected
from tiny_packages import GGUF_INT8_GAPS, cases, gaps

# The family, the types by their share of the weights, and the default precision where stored nibbles are multiplied.
DESCRIBED = {
    "authors-qwen3": ("decision2", None, "q4"),
    "authors-qwen35": ("decision2", "GGUF Q4_0, Q4_1, Q5_0, F32", "q4"),
    "d3": ("decision3", "GGUF Q8_0, F32", None),
    "decision2": ("decision2", "GGUF Q8_0, F32", None),
    "llama": ("stock", "GGUF Q8_0, F16, F32", None),
    "llama3": ("stock", "GGUF BF16, F32", None),
    "qwen2": ("stock", "GGUF Q8_0, F32", None),
    "qwen3": ("stock", "GGUF Q8_0, F32", None),
    "qwen35": ("stock", "GGUF F16, F32", None),
}
TYPES = "F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q4_K Q5_K Q6_K IQ4_NL IQ4_XS"
QWEN3 = GGUF / "qwen3" / "qwen3-Q8_0.gguf"
D3 = GGUF / "d3" / "d3-Q8_0.gguf"
MMPROJ = GGUF / "d3" / "mmproj-d3-Q8_0.gguf"


def all_gaps(decisor, model, *flags, path=None):
    return [
        gap
        for request, wanted in cases(GGUF / model).values()
        for gap in gaps(ask(decisor, path or GGUF / model, request, "--threads", 1, *flags), wanted)
    ]


def facts_of(decisor, model, *flags):
    return json.loads(decisor("inspect", model, "--json", "--threads", 1, *flags).stdout)


@pytest.mark.parametrize("model", GGUF_NAMES)
def test_f32_equals_transformers_on_the_dequantized_weights(decisor, model):
    assert max(all_gaps(decisor, model, "--precision", "f32")) <= 1e-4


@pytest.mark.parametrize("model", GGUF_NAMES)
def test_the_metadata_gives_the_tokenizers_ids(decisor, model):
    requests = REQUESTS3 if model in ("d3", "qwen35") else REQUESTS
    for title, flags in (("mixed-scripts", ()), ("special-tokens", ("--raw-input",))):
        wanted = expected(model, GGUF, raw=bool(flags))[title]["questions"]
        found = rows(decisor, GGUF / model, requests[title], *flags)
        assert {name: row["ids"] for name, row in found.items()} == {name: row["ids"] for name, row in wanted.items()}


def test_users_text_stays_text(decisor):
    request = REQUESTS["special-tokens"]
    assert rows(decisor, QWEN3, request) == rows(decisor, MODELS / "stock-qwen3", request)


@pytest.mark.parametrize("model", GGUF_NAMES)
def test_the_integer_kernels_are_as_near_as_plain_int8(decisor, model):
    wanted = GGUF_INT8_GAPS[model]
    assert 1e-4 < statistics.mean(all_gaps(decisor, model, "--precision", "q8")) <= 2 * wanted


@pytest.mark.parametrize("isa", ISAS)
def test_every_instruction_set_multiplies_stored_nibbles(decisor, isa):
    skip_unless_cpu_runs(decisor, isa)
    assert statistics.mean(all_gaps(decisor, "authors-qwen3", "--isa", isa)) <= 2 * GGUF_INT8_GAPS["authors-qwen3"]


def test_the_default_precision_is_repeatable(decisor):
    ways = [("--threads", 1), ("--threads", 3), ("--threads", 2, "--no-share")]
    assert len({send(decisor, "ask", GGUF / "authors-qwen3", ORDER, *flags).stdout for flags in ways}) == 1


@pytest.mark.parametrize("model", GGUF_NAMES)
def test_inspect_describes_it(decisor, model):
    facts = facts_of(decisor, GGUF / model)
    family, types, precision = DESCRIBED[model]
    assert facts["family"] == family
    assert facts["format"] == types or (not types and set(facts["format"][5:].split(", ")) == set(TYPES.split()))
    assert facts.get("published_integers", False) == (precision is not None)
    assert precision in (None, facts["precision"])
    assert {file["name"] for file in facts["files"]} == {path.name for path in (GGUF / model).iterdir()}
    assert facts["file"].startswith(facts["name"]) and "-of-" not in facts["name"]
    assert ("image" in facts["modalities"]) == (model in ("d3", "qwen35"))


def test_row_limits_are_the_packages(decisor):
    limits = [facts_of(decisor, GGUF / model)["max_input_tokens"] for model in ("authors-qwen35", "decision2")]
    assert limits == [2048, 8192]


def test_a_file_its_folder_and_a_nameless_copy_are_one_model(decisor, tmp_path):
    shutil.copy(QWEN3, tmp_path / "sha256-0123")
    folder = shutil.copytree(QWEN3.parent, tmp_path / "my models")
    shutil.copy(MODELS / "stock-qwen3" / "config.json", folder)
    (folder / "._qwen3-Q8_0.gguf").write_bytes(b"left by macOS")
    names = [QWEN3, folder, tmp_path / "sha256-0123"]
    assert len({json.dumps(ask(decisor, name, ORDER)["answers"]) for name in names}) == 1
    assert len({facts_of(decisor, name)["weights_sha256"] for name in names}) == 1
    assert decisor("pull", folder).stdout.strip() == str(folder / QWEN3.name)


def test_eval_takes_a_nameless_copy_for_a_model(decisor, tmp_path):
    copy = shutil.copy(QWEN3, tmp_path / "sha256-0123")
    result = decisor("eval", "-", "-m", QWEN3, "--against", copy, "--json", stdin=json.dumps(ORDER))
    assert json.loads(result.stdout)["against"]["overall"]["largest_difference"] == 0


def test_a_checkpoint_comes_before_a_gguf_beside_it(decisor, tmp_path):
    folder = shutil.copytree(MODELS / "stock-qwen3", tmp_path / "both")
    shutil.copy(QWEN3, folder)
    assert facts_of(decisor, folder)["format"] == "safetensors"


def test_a_folder_with_no_whole_model_is_refused(decisor, tmp_path):
    shutil.copy(MMPROJ, tmp_path)
    assert_refused(decisor("inspect", tmp_path, status=2), MMPROJ.name, "no GGUF that is a model")


def test_a_folder_of_several_models_is_refused(decisor, tmp_path):
    for path in (QWEN3, D3):
        shutil.copy(path, tmp_path)
    assert_refused(decisor("inspect", tmp_path, status=2), "several GGUF models", QWEN3.name, D3.name)


@pytest.mark.parametrize(
    ("model", "others", "chosen"),
    [
        ("d3-Q8_0", ["mmproj-d3-F16", "mmproj-d3-Q8_0"], "mmproj-d3-Q8_0"),
        ("d3-Q4_K_M", ["mmproj-d3-Q8_0", "mmproj-D3-f16", "mmproj-d3-lite-BF16"], "mmproj-D3-f16"),
        ("d3.Q4_K_M", ["d3.mmproj-f16", "other-Q8_0"], "d3.mmproj-f16"),
        ("d3-Q4_K_M", ["d3-Q8_0", "mmproj-F16"], "mmproj-F16"),
        ("d3-UD-Q4_K_XL", ["d3-Q8_0", "d3-imatrix", "mmproj-F16"], "mmproj-F16"),
        ("d3.i1-Q4_K_M", ["d3.mmproj-Q8_0"], "d3.mmproj-Q8_0"),
        ("model", ["mmproj-d3-F16"], "mmproj-d3-F16"),
        ("d3-Q8_0", ["mmproj-d3-lite-Q8_0"], None),
        ("d3-Q8_0", ["mmproj-F16", "other-Q8_0"], None),
    ],
)
def test_the_mmproj_is_found_by_its_name(decisor, tmp_path, model, others, chosen):
    for name in (model, *others):
        (tmp_path / f"{name}.gguf").symlink_to(MMPROJ if "mmproj" in name else D3)
    facts = facts_of(decisor, tmp_path / f"{model}.gguf", "--precision", "f32")
    assert [file["name"] for file in facts["files"][1:]] == ([f"{chosen}.gguf"] if chosen else [])
    assert ("image" in facts["modalities"]) == bool(chosen)


def test_without_its_mmproj_d3_still_reads_text(decisor, tmp_path):
    request, wanted = cases(GGUF / "d3")["damaged-order"]
    assert max(gaps(ask(decisor, shutil.copy(D3, tmp_path), request, "--precision", "f32"), wanted)) <= 1e-4
    with_image, _ = cases(GGUF / "d3")["one-image"]
    assert_refused(send(decisor, "ask", tmp_path / D3.name, with_image, status=None), "does not read images", "mmproj")


def test_layers_that_draft_tokens_are_left_out(decisor, tmp_path):
    editor = Editor(GGUF / "authors-qwen35" / "authors-qwen35-Q4_K_M.gguf")
    editor.keys |= {"qwen35.block_count": value(3), "qwen35.nextn_predict_layers": value(1)}
    editor.tensors["blk.2.nextn.enorm.weight"] = floats(64)
    path = editor.write(tmp_path / "drafting.gguf")
    assert max(all_gaps(decisor, "authors-qwen35", "--precision", "f32", path=path)) <= 1e-4


def test_a_calibration_belongs_to_its_files(decisor, tmp_path):
    calibration = json.loads((ROOT / "tests/stored/calibration-1.json").read_bytes())
    path = tmp_path / "calibration.json"
    path.write_text(json.dumps(calibration | {"weights_sha256": facts_of(decisor, D3)["weights_sha256"]}))
    assert ask(decisor, D3, ORDER, "--calibration", path)["answers"] != ask(decisor, D3, ORDER)["answers"]
    for other in (QWEN3, shutil.copy(D3, tmp_path)):
        assert_refused(send(decisor, "ask", other, ORDER, "--calibration", path, status=None), "calibration.json")


def test_quantize_refuses_a_gguf(decisor, tmp_path):
    assert_refused(decisor("quantize", QWEN3, "-o", tmp_path / "out", status=2), "already quantized or converted (GGUF")
    assert not (tmp_path / "out").exists()
