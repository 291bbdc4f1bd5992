"""The published weights against their recorded answers.

A model is tested when it is in your Hugging Face cache (`decisor pull kai`); nothing is downloaded here.
"""

import json

import pytest
from helpers import ask
from reference.json_files import read_json
from support import ROOT, probabilities

TOLERANCE = 1e-3  # what the authors allow between CPUs
BF16_TOLERANCE = 0.05  # d3's records are from BF16, which is up to 0.044 from FP32
MODELS = {"kai": "Kai-0.6B", "eos": "Eos-0.8B", "sol": "Sol-2B", "nox": "Nox-4B", "lux": "Lux-9B"}

# Kai's output in its packaged runtime, as recorded in kunko-ai-labs/judge-audit (Apache-2.0), in the file
# src/judge_audit/judges/decision2.py at commit 12d5201a91df.
KAI_ON_THE_DAMAGED_ORDER = {
    "route": {"type": "choice", "probabilities": {"returns": 0.962132, "billing": 0.013547, "technical": 0.02432}},
    "receipt": {"type": "noul", "noul": 0.915762},
    "urgency": {"type": "score", "probabilities": {"0": 0.164247, "1": 0.196354, "2": 0.639399}},
}


def folder_of(users_models, name):
    entry = users_models.get(name)
    if not entry:
        pytest.skip(f"{name} is not in the Hugging Face cache; `decisor pull {name}` enables this test")
    return entry["folder"]


def check(decisor, folder, request, wanted, tolerance=TOLERANCE):
    """Returns the usage."""
    response = ask(decisor, folder, request, "--precision", "f32")
    answers = response["answers"]
    assert answers.keys() == wanted.keys()
    for name, answer in wanted.items():
        assert probabilities(answers[name]) == pytest.approx(probabilities(answer), abs=tolerance)
    return response["usage"]


def test_kai_on_the_damaged_order(decisor, users_models):
    request = read_json(ROOT / "examples" / "damaged-order.json")
    check(decisor, folder_of(users_models, "kai"), request, KAI_ON_THE_DAMAGED_ORDER)


@pytest.mark.parametrize("name", MODELS)
def test_recorded_answers(decisor, users_models, data, name):
    golden = read_json(data / "golden" / "decision2.json")
    records = [record for record in golden["records"] if record["model"].endswith(MODELS[name])]
    cases = [case for record in records if record["numerics"] == "fp32" for case in record["cases"]]
    assert cases
    folder = folder_of(users_models, name)
    for case in cases:
        check(decisor, folder, golden["requests"][case["request"]], case["answers"])


def in_our_shapes(request):
    """The package runtime takes any JSON as instructions or as a level. These spellings give the same prompts."""
    questions = {}
    for name, question in request["questions"].items():
        questions[name] = question | {
            "instructions": question.get("instructions") or "Choose the best matching option."
        }
        if question["type"] == "score":
            levels = question["criteria"]
            questions[name]["criteria"] = [
                level if isinstance(level, str | list | dict) else json.dumps(level) for level in levels
            ]
    return request | {"questions": questions}


def test_d3_edge(decisor, users_models, data):
    golden = read_json(data / "golden" / "decision3.json")
    cases = [
        case for record in golden["recordings"] if record["model"] == "vllm-sr/d3-edge" for case in record["cases"]
    ]
    assert any("images" in golden["requests"][case["request"]] for case in cases)
    folder = folder_of(users_models, "d3-edge")
    for case in cases:
        request = in_our_shapes(golden["requests"][case["request"]])
        usage = check(decisor, folder, request, case["answers"], BF16_TOLERANCE)
        assert case["usage"] in (None, usage)
