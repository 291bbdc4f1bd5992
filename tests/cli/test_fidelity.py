"""The program against what Transformers gives for the tiny packages."""

import json
import statistics
import struct

import pytest
from helpers import ATTENTION, ISAS, ORDER, WEIGHTS, Copy, ask, rows, send, skip_unless_cpu_runs
from reference.json_files import read_json, write_json
from support import MODEL_NAMES, MODELS, REQUESTS, expected, probabilities
from tiny_packages import PLAIN_INT8_GAPS

# The mean alone, with exact inputs and the same weights rounded to 16 levels over the range of each 64 inputs.
PLAIN_INT4_GAPS = {
    "decision2-qwen3": 0.1177,
    "decision2-qwen35": 0.2244,
    "stock-llama": 0.0822,
    "stock-llama3": 0.0853,
    "stock-qwen2": 0.0549,
    "stock-qwen3": 0.0478,
    "stock-qwen35": 0.0943,
}


def gaps(decisor, model, *flags):
    """Each question's largest difference in a probability."""
    found = []
    for name, wanted in expected(model).items():
        response = ask(decisor, MODELS / model, REQUESTS[name], "--threads", 1, *flags)
        assert response["usage"] == {"input_tokens": wanted["input_tokens"], "output_tokens": 0}
        for question, row in wanted["questions"].items():
            given = probabilities(response["answers"][question])
            assert given.keys() == row["probabilities"].keys()
            if row["ids"]:
                found.append(max(abs(given[key] - value) for key, value in row["probabilities"].items()))
    return found


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_ids_and_read_positions(decisor, model):
    for name, wanted in expected(model).items():
        questions = wanted["questions"].items()
        assert rows(decisor, MODELS / model, REQUESTS[name]) == {
            question: {"ids": row["ids"], "read_at": row["read_at"]} for question, row in questions
        }


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_f32_and_usage(decisor, model):
    assert max(gaps(decisor, model, "--precision", "f32")) <= 1e-4


def test_rope_scaling_as_transformers_5_writes_it(decisor, tmp_path):
    source = MODELS / "stock-llama3"
    model = Copy(source, tmp_path)
    config = read_json(source / "config.json")
    config["rope_parameters"] = config.pop("rope_scaling") | {"rope_theta": config.pop("rope_theta")}
    write_json(model.folder / "config.json", config)
    assert ask(decisor, model.folder, ORDER, "--precision", "f32") == ask(decisor, source, ORDER, "--precision", "f32")


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("model", MODEL_NAMES)
def test_q8_is_nearer_than_plain_int8(decisor, model, isa):
    skip_unless_cpu_runs(decisor, isa)
    found = gaps(decisor, model, "--precision", "q8", "--isa", isa)
    mean, largest = PLAIN_INT8_GAPS[model]
    assert 1e-4 < statistics.mean(found) <= mean, "it must be rounded, unlike f32"
    assert max(found) <= 2 * largest


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_q4_is_about_as_near_as_plain_int4(decisor, model):
    found = statistics.mean(gaps(decisor, model, "--precision", "q4"))
    assert PLAIN_INT8_GAPS[model][0] < found <= 1.5 * PLAIN_INT4_GAPS[model]


def test_large_query_and_key_norm_weights_cost_no_precision(decisor, tmp_path):
    """As in Qwen3. What one side gains the other loses, so the model is the same."""
    model = Copy(ATTENTION, tmp_path)
    header, data = model.read_weights(WEIGHTS)
    for name, entry in header.items():
        if name.endswith(("q_norm.weight", "k_norm.weight")):
            weights = memoryview(data)[slice(*entry["data_offsets"])].cast("f")
            for pair, gain in ((1, 128), (2, 1 / 128)):
                for channel in (pair, pair + len(weights) // 2):
                    weights[channel] *= gain if "k_norm" in name else 1 / gain
    model.write_weights(WEIGHTS, header, data)
    tilted, plain = (ask(decisor, folder, ORDER, "--precision", "q8") for folder in (model.folder, ATTENTION))
    assert tilted["answers"] == plain["answers"]


def test_q4_comes_with_a_warning(decisor):
    assert "small models lose much" in send(decisor, "ask", ATTENTION, ORDER, "--precision", "q4").stderr
    q4, q8 = (json.loads(decisor("inspect", ATTENTION, "--precision", name, "--json").stdout) for name in ("q4", "q8"))
    assert q4["precision"] == "q4" and q4["q4_gap"] > q8["q8_gap"]


def test_auto_is_q8_when_the_gap_is_small(decisor):
    result = send(decisor, "ask", ATTENTION, ORDER)
    assert result.stdout == send(decisor, "ask", ATTENTION, ORDER, "--precision", "q8").stdout
    assert "f32" not in result.stderr


def spoiled_for_q8(tmp_path, layer):
    """A huge weight on an input that is always zero leaves the others no levels."""
    model = Copy(ATTENTION, tmp_path)
    model.fill(WEIGHTS, f"layers.{layer}.mlp.up_proj.weight", 0, row=0)
    header, data = model.read_weights(WEIGHTS)
    down = header[f"layers.{layer}.mlp.down_proj.weight"]
    begin, end = down["data_offsets"]
    assert down["dtype"] == "BF16"
    for at in range(begin, end, 2 * down["shape"][1]):
        data[at : at + 2] = struct.pack("<f", 1e6)[2:]
    model.write_weights(WEIGHTS, header, data)
    return model


def test_auto_keeps_the_first_layers_in_fp32_where_that_is_enough(decisor, tmp_path):
    folder = spoiled_for_q8(tmp_path, 0).folder

    def answers(*flags):
        found = ask(decisor, folder, ORDER, *flags)["answers"].values()
        return [value for answer in found for value in probabilities(answer).values()]

    def gap(*flags):
        return max(abs(a - b) for a, b in zip(answers(*flags), answers("--precision", "f32"), strict=True))

    facts = json.loads(decisor("inspect", folder, "--json").stdout)
    assert facts["q8_gap"] > facts["q8_gap_limit"] >= facts["auto_gap"]
    assert facts["precision"] == "q8" and facts["f32_layers"] == 1
    assert "f32 layers    the first 1," in decisor("inspect", folder).stdout
    assert "f32_layers" not in json.loads(decisor("inspect", folder, "--precision", "q8", "--json").stdout)
    assert 1e-4 < gap() <= 0.02 < gap("--precision", "q8")
    assert answers() == answers("--no-share")


def test_auto_falls_back_to_f32_and_says_so(decisor, tmp_path):
    model = spoiled_for_q8(tmp_path, 2)  # the last layer
    facts = json.loads(decisor("inspect", model.folder, "--json").stdout)
    assert facts["q8_gap"] > facts["q8_gap_limit"] and facts["precision"] == "f32"
    auto, f32, q8 = (send(decisor, "ask", model.folder, ORDER, "--precision", name) for name in ("auto", "f32", "q8"))
    assert auto.stdout == f32.stdout != q8.stdout
    assert "slower f32" in auto.stderr
    assert "q8 moves" in q8.stderr and "slower" not in q8.stderr
