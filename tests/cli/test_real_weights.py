"""A trained model against Transformers. Unlike random packages, it has the outlier channels that q8 is built for."""

import os
import statistics

import pytest
from helpers import ask, rows
from support import REQUESTS, expected, probabilities

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
EXPECTED = expected("smollm2-135m")


@pytest.fixture(scope="module")
def folder(users_models):
    entry = users_models.get(MODEL)
    if not entry or os.path.basename(entry["folder"]) != REVISION:
        give_up = pytest.fail if os.environ.get("REQUIRE_REAL_WEIGHTS") else pytest.skip
        give_up(f"{MODEL} is not in the Hugging Face cache; `decisor pull {MODEL}` enables this test")
    return entry["folder"]


def differences(decisor, folder, precision):
    """Each question's largest."""
    for title, wanted in EXPECTED.items():
        response = ask(decisor, folder, REQUESTS[title], "--precision", precision)
        assert response["usage"]["input_tokens"] == wanted["input_tokens"]
        for name, question in wanted["questions"].items():
            found = probabilities(response["answers"][name])
            yield max(abs(found[key] - value) for key, value in question["probabilities"].items())


@pytest.mark.parametrize("title", EXPECTED)
def test_ids(decisor, folder, title):
    found = {name: row["ids"] for name, row in rows(decisor, folder, REQUESTS[title]).items()}
    assert found == {name: question["ids"] for name, question in EXPECTED[title]["questions"].items()}


def test_f32(decisor, folder):
    assert max(differences(decisor, folder, "f32")) <= 1e-4


def test_q8_is_within_what_auto_allows(decisor, folder):
    assert statistics.mean(differences(decisor, folder, "q8")) <= 0.02
