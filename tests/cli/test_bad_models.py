"""A model that is damaged, or not supported, gets a message that names the cause; never a crash or an answer."""

import math
import os
import random
import resource
import subprocess

import pytest
from helpers import (
    ATTENTION,
    ISAS,
    NOUL,
    ORDER,
    RECURRENT,
    STOCK,
    WEIGHTS,
    Copy,
    ask,
    assert_refused,
    build_setting,
    rows,
    send,
    skip_unless_cpu_runs,
)
from reference.json_files import read_json
from reference.manifest import HEAD, MANIFEST
from support import PROGRAM, ROOT

UP = "layers.1.mlp.up_proj.weight"
USED = ["config.json", "decision_config.json", "backbone/config.json", "score_bias.json", "tokenizer.json"]
USED += ["tokenizer_config.json", HEAD, WEIGHTS]


@pytest.fixture
def model(tmp_path):
    return Copy(ATTENTION, tmp_path)


@pytest.fixture
def refused(decisor):
    def check(copy, *causes, flags=()):
        assert_refused(send(decisor, "ask", copy.folder, ORDER, *flags, status=1), *causes)

    return check


@pytest.mark.parametrize("name", USED)
def test_a_file_that_is_altered_cut_or_missing(model, refused, name):
    path = model.folder / name
    content = path.read_bytes()
    path.write_bytes(content[:-1] + (b" " if name.endswith(".json") else bytes([content[-1] ^ 1])))
    refused(model, name, "SHA-256 differs")
    path.write_bytes(content[: len(content) // 2])
    refused(model, name)
    path.unlink()
    refused(model, name, "missing")
    os.mkfifo(path)
    refused(model, name)


def test_unused_files_do_not_matter(decisor, model):
    (model.folder / "chat_template.jinja").unlink()
    (model.folder / "notes.txt").write_text("mine")
    assert ask(decisor, model.folder, ORDER) == ask(decisor, ATTENTION, ORDER)


def test_a_remembered_hash_does_not_hide_a_change(decisor, model, refused):
    header, data = model.read_weights(WEIGHTS)
    model.write_weights(WEIGHTS, header, data + bytes(1 << 20))  # only the hashes of large files are remembered
    path = model.folder / WEIGHTS
    for _ in range(3):
        ask(decisor, model.folder, ORDER)
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"x")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    refused(model, WEIGHTS, "SHA-256 differs")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data_offsets": [0, 2**40]}, "out of range"),
        ({"data_offsets": [2**64 - 12288, 2**64]}, "data_offsets"),
        ({"data_offsets": [-2, 12286]}, "data_offsets"),
        ({"data_offsets": [12288, 0]}, "data_offsets"),
        ({"data_offsets": [0, 2]}, "does not fit its shape"),
        ({"data_offsets": [0, 12288]}, "overlap"),
        ({"data_offsets": None}, "data_offsets"),
        ({"shape": [64, 96]}, "[64, 96], but the configuration calls for [96, 64]"),
        ({"shape": [2**32, 2**32]}, "shape"),
        ({"shape": [1] * 9}, "shape"),
        ({"dtype": "I16"}, "I16"),
        ({"dtype": 7}, "dtype"),
    ],
)
def test_a_wrong_header_entry(model, refused, change, cause):
    header, data = model.read_weights(WEIGHTS)
    model.write_weights(WEIGHTS, header | {UP: header[UP] | change}, data)
    refused(model, WEIGHTS, UP, cause)


@pytest.mark.parametrize(("name", "tensor"), [(WEIGHTS, UP), (WEIGHTS, "embed_tokens.weight"), (HEAD, "key.weight")])
def test_a_missing_tensor(model, refused, name, tensor):
    header, data = model.read_weights(name)
    del header[tensor]
    model.write_weights(name, header, data)
    refused(model, tensor, "missing")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: b"", "cut short"),
        (lambda content: content[:7], "cut short"),
        (lambda content: content[:100], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: b"\xff" * 8 + content[8:], "length is out of range"),
        (lambda content: content[:8] + b"?" + content[9:], "invalid JSON"),
        (lambda content: b"version git-lfs\noid sha256:0\n", "git lfs pull"),
    ],
)
def test_damaged_weights_with_no_manifest_to_tell(tmp_path, refused, change, cause):
    stock = Copy(STOCK, tmp_path)
    path = stock.folder / "model.safetensors"
    path.write_bytes(change(path.read_bytes()))
    refused(stock, "model.safetensors", cause)


BACKBONE = "backbone/config.json"
LLAMA3 = STOCK.with_name("stock-llama3")
WRONG_SETTINGS = [
    (ATTENTION, BACKBONE, {"model_type": "mamba"}, 'unknown architecture: model_type is "mamba"'),
    (ATTENTION, BACKBONE, {"model_type": "llama"}, "llama"),
    (ATTENTION, BACKBONE, {"hidden_size": 0}, "hidden_size"),
    (ATTENTION, BACKBONE, {"hidden_size": 2**62}, "hidden_size"),
    (ATTENTION, BACKBONE, {"hidden_size": 128}, "shape"),
    (ATTENTION, BACKBONE, {"num_key_value_heads": 3}, "multiple"),
    (ATTENTION, BACKBONE, {"num_hidden_layers": 4}, "layer_types"),
    (ATTENTION, BACKBONE, {"num_hidden_layers": 2, "layer_types": None}, "parameter count"),
    (ATTENTION, BACKBONE, {"layer_types": ["sliding_attention"] * 3}, "sliding_attention"),
    (ATTENTION, BACKBONE, {"vocab_size": 100}, "vocab_size"),
    (ATTENTION, BACKBONE, {"attention_bias": True}, "attention_bias"),
    (ATTENTION, BACKBONE, {"hidden_act": "gelu"}, "gelu"),
    (ATTENTION, BACKBONE, {"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
    (ATTENTION, "config.json", {"format_version": 3}, "format_version"),
    (ATTENTION, "decision_config.json", {"prompt_version": "v2"}, "prompt_version"),
    (ATTENTION, "decision_config.json", {"head_variant": "type-separated"}, "type-separated"),
    (ATTENTION, "decision_config.json", {"head_dim": 25}, "shape"),
    (ATTENTION, "score_bias.json", {"offsets": {"5": [0, 1]}}, "offsets"),
    (ATTENTION, "tokenizer.json", {"model": None}, "tokenizer.json"),
    (ATTENTION, MANIFEST, {"identity": {"model_sha256": "0" * 64}}, "model_sha256"),
    (ATTENTION, MANIFEST, {"profile": "qwen-adapter"}, "peft-lora/1"),
    (ATTENTION, MANIFEST, {"profile": "kai-native"}, "kai-native"),
    (ATTENTION, MANIFEST, {"model_name": "Another"}, "model_name"),
    (ATTENTION, MANIFEST, {"max_input_tokens": 0}, "max_input_tokens"),
    (ATTENTION, MANIFEST, {"parameters": {}}, "parameter count"),
    (RECURRENT, BACKBONE, {"linear_conv_kernel_dim": 3}, "linear_conv_kernel_dim"),
    (RECURRENT, "calibration.json", {"temperature_by_type": {"choice": 0, "noul": 1, "score": 1}}, "temperature"),
    (STOCK, "config.json", {"tie_word_embeddings": False}, "lm_head.weight"),
    (STOCK, "config.json", {"rope_scaling": {"rope_type": "yarn"}}, "rope_scaling"),
    (STOCK, "config.json", {"rope_scaling": {"rope_type": "llama3"}}, "factor"),
    (STOCK, "config.json", {"model_type": "qwen2"}, "q_proj.bias"),
    (STOCK, "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"}, "pre_tokenizer"),
    (LLAMA3, "tokenizer.json", {"normalizer": {"type": "NFC"}}, "normalizer"),
    (LLAMA3, "tokenizer.json", {"model": {"vocab": {}, "merges": [], "byte_fallback": True}}, "byte_fallback"),
    (STOCK, "config.json", {"quantization_config": {"quant_method": "awq"}}, "quant_method"),
    (STOCK, "tokenizer_config.json", {"chat_template": "[INST]"}, "ChatML"),
]


@pytest.mark.parametrize(("source", "name", "fields", "cause"), WRONG_SETTINGS)
def test_wrong_settings(tmp_path, refused, source, name, fields, cause):
    copy = Copy(source, tmp_path)
    copy.set_fields(name, fields)
    refused(copy, cause)


def test_paths_that_leave_the_folder(tmp_path, model, refused):
    stock = Copy(STOCK, tmp_path)
    outside = (stock.folder / "model.safetensors").rename(tmp_path / "outside")
    listed = read_json(model.folder / MANIFEST)["files_sha256"]
    index = stock.folder / "model.safetensors.index.json"
    index.write_text("{}")
    for name in ("../outside", str(outside), "backbone/../../outside", "..\\outside"):
        stock.set_fields(index.name, {"weight_map": {"model.norm.weight": name}})
        refused(stock, "leads out")
        model.set_fields(MANIFEST, {"files_sha256": listed | {name: "0" * 64}})
        refused(model, "leads out")
        model.set_fields(MANIFEST, {"files_sha256": listed, "score_bias": {"file": name}})
        refused(model, "leads out")


def test_a_name_that_is_no_model(decisor, tmp_path):
    assert_refused(send(decisor, "ask", tmp_path, ORDER, status=1), "config.json", "missing")
    assert_refused(send(decisor, "ask", tmp_path / "absent", ORDER, status=2), "no such folder")
    assert_refused(send(decisor, "ask", ATTENTION / WEIGHTS, ORDER, status=2), "name the model's folder")


def test_random_damage_to_a_header_never_crashes(tmp_path, environment):
    stock = Copy(STOCK, tmp_path)
    path = stock.folder / "model.safetensors"
    content = path.read_bytes()
    digits = [i for i in range(8, 8 + int.from_bytes(content[:8], "little")) if content[i] in b"0123456789"]
    generator = random.Random(1)
    command = [PROGRAM, "ask", "-m", stock.folder, "--precision=f32", "--request", ROOT / "examples/damaged-order.json"]
    for at in generator.sample(digits, 40):
        path.write_bytes(content[:at] + bytes([generator.choice(b'0123456789-e",')]) + content[at + 1 :])
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode != 0:
            assert result.returncode == 1
            assert_refused(result)


@pytest.mark.parametrize("precision", ["f32", "q8"])
def test_nan_in_any_kind_of_tensor(tmp_path, refused, precision):
    copy = Copy(RECURRENT, tmp_path)
    shards = read_json(RECURRENT / "backbone/model.safetensors.index.json")["weight_map"]
    files = {tensor: f"backbone/{shard}" for tensor, shard in shards.items()}
    files |= dict.fromkeys(copy.read_weights(HEAD)[0], HEAD)
    kinds = {tensor.split(".", 2)[2] if tensor.startswith("layers.") else tensor: tensor for tensor in files}
    for tensor in kinds.values():
        name = files[tensor]
        copy.fill(name, tensor, math.nan, row=None if tensor.startswith("embed") else 0)
        refused(copy, "not a finite number", flags=("--precision", precision, "--threads", 1))
        (copy.folder / name).write_bytes((RECURRENT / name).read_bytes())


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("precision", ["f32", "q8"])
def test_a_nan_embedding_fails_only_the_question_that_uses_it(decisor, model, precision, isa):
    """The questions of one pass may be different users'."""
    skip_unless_cpu_runs(decisor, isa)
    bad = NOUL | {"instructions": "A" + "~" * 200}
    ids = rows(decisor, ATTENTION, {"state": "x", "questions": {"bad": bad}})["bad"]["ids"]
    model.fill(WEIGHTS, "embed_tokens.weight", math.nan, row=max(ids, key=ids.count))
    questions = {letter: NOUL | {"instructions": letter} for letter in "!Zz"} | {"bad": bad}
    flags = ["--precision", precision, "--isa", isa]
    result = send(decisor, "ask", model.folder, {"state": "x", "questions": questions}, *flags, status=1)
    assert_refused(result, 'question "bad"', "not a finite number")


def test_too_little_memory(decisor, environment):
    """Lowers the address space a step at a time: the answer stays right until it is refused."""
    if "-fsanitize" in build_setting("CMAKE_C_FLAGS"):
        pytest.skip("sanitizers cannot run under an address-space limit")
    words = ["ask", "-m", ATTENTION, "--threads", "2", "--state", "7" * 4000, "--noul", "q=Late?"]
    wanted = decisor(*words).stdout
    statuses = []
    for megabytes in range(80, 0, -1):
        if megabytes > 40 and megabytes % 20:
            continue

        def limit(size=megabytes << 20):
            resource.setrlimit(resource.RLIMIT_AS, (size, size))

        try:
            starts = subprocess.run([PROGRAM, "--version"], preexec_fn=limit, capture_output=True).returncode == 0
        except OSError:
            starts = False
        if not starts:
            break
        result = subprocess.run([PROGRAM, *words], env=environment, preexec_fn=limit, capture_output=True, text=True)
        statuses.append(result.returncode)
        if result.returncode == 0:
            assert result.stdout == wanted
        else:
            assert_refused(result, "memory")
    assert set(statuses) == {0, 1}
