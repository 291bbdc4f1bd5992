"""Faults that users of other local servers report. Compressed bodies are in test_transport.py."""

import math
import shutil

import pytest
from support import MODELS
from wire import (
    ATTENTION,
    ATTENTION_ID,
    CHOICE,
    DELTANET_ID,
    META,
    NOUL,
    ORDER,
    STOCK_ID,
    answered,
    asking,
    choice_of,
    digits,
    refused,
    score_of,
)

every_model = pytest.mark.parametrize("model", [ATTENTION_ID, DELTANET_ID, STOCK_ID])


@pytest.mark.parametrize(("model", "limit"), [(ATTENTION_ID, 8192), (DELTANET_ID, 2048)])
def test_a_state_is_read_to_its_end_or_refused(server, model, limit):
    around = answered(server, asking(state="0", model=model))["usage"]["input_tokens"] - 1
    start = digits(limit - around - 1, "limit")
    first, second = (answered(server, asking(state=start + last, model=model)) for last in "12")
    assert first["usage"]["input_tokens"] == limit and first["answers"] != second["answers"]

    for question in (NOUL, NOUL | {"overflow": "truncate"}):
        reply = server.post(asking(question, start + "12", model=model))
        refused(reply, 400, "question_failed", says="maximum context length", limit=limit)
        assert f"{limit + 1:,} tokens".encode() in reply.body


@pytest.mark.parametrize("count", [27, 129, 255])
def test_many_options(server, count):
    answered(server, asking(choice_of(count)))


def test_more_than_64_kib_of_text(server):
    questions = {f"q{index}": NOUL | {"instructions": digits(250, index)} for index in range(300)}
    assert answered(server, {"state": "", "questions": questions})["usage"]["input_tokens"] > 64 << 10


@every_model
def test_one_option_or_level(server, model):
    request = {"model": model, "state": "", "questions": {"a": choice_of(1), "b": score_of(1)}, "options": META}
    response = answered(server, request)
    choice, score = response["answers"].values()
    assert (choice["probabilities"], choice["confidence"]) == ({"0": 1}, 1)
    assert (score["probabilities"], score["confidence"], score["score"]) == ({"0": 1}, 1, 0)
    assert response["meta"]["x_computed_tokens"] == 0


@every_model
def test_identical_questions(server, model):
    request = {"model": model, "state": digits(40, "twins"), "questions": dict.fromkeys("abcdefgh", CHOICE)}
    first, *others = answered(server, request)["answers"].values()
    assert all(answer == first for answer in others)


@every_model
def test_many_questions_that_each_fit_alone(server, model):
    state = digits(1500, "crowd")
    questions = {f"q{index}": NOUL | {"instructions": digits(60, index)} for index in range(100)}
    answers = answered(server, {"model": model, "state": state, "questions": questions})["answers"]
    assert len({answer["noul"] for answer in answers.values()}) == len(questions)


def test_probabilities_are_not_rounded(server):
    values = answered(server, asking(choice_of(77)))["answers"]["q"]["probabilities"].values()
    assert math.fsum(values) == pytest.approx(1, abs=1e-14)
    assert all(round(value, 10) != value for value in values)


def test_jev_latest_is_answered_under_the_models_own_name(server):
    assert answered(server, asking(model="jev-latest"))["model"] == ATTENTION_ID


def test_no_path_is_reported(server):
    replies = [server.post(asking(model=model, options=META)) for model in (ATTENTION_ID, STOCK_ID, "absent")]
    replies += [server.get(path) for path in ("/v1/models", "/health", "/metrics")]
    assert not any(str(MODELS).encode() in reply.body for reply in replies)


def test_a_repeated_request_gets_the_same_bytes(server):
    request = ORDER | {"state": digits(200, "repeated")}
    assert len({server.post(request).body for _ in range(3)}) == 1


def test_a_model_stays_loaded(serve, tmp_path):
    folder = shutil.copytree(ATTENTION, tmp_path / "model")
    with serve("-m", folder, "--cache-mb", 0) as server:
        first = answered(server, asking(keep_alive=0))
        shutil.rmtree(folder)
        assert server.get("/health").json()["status"] == "ready"
        assert answered(server, asking(keep_alive=0)) == first
