"""Which requests are accepted, and what their answers hold."""

import json
import math

import pytest
from support import REQUESTS, expected, probabilities
from wire import (
    ATTENTION,
    ATTENTION_ID,
    CHOICE,
    DECISIONS,
    DELTANET,
    META,
    NOUL,
    ORDER,
    SCORE,
    STOCK,
    STOCK_ID,
    SYSTEMONE,
    answered,
    asking,
    encode,
    score_of,
)


@pytest.mark.parametrize("folder", [ATTENTION, DELTANET, STOCK], ids=lambda folder: folder.name)
def test_answers_are_those_of_transformers(serve, folder):
    with serve("-m", folder, "--precision", "f32") as server:
        for name, reference in expected(folder.name).items():
            response = answered(server, REQUESTS[name])
            assert response["usage"]["input_tokens"] == reference["input_tokens"]
            for question, answer in response["answers"].items():
                wanted = reference["questions"][question]["probabilities"]
                assert probabilities(answer) == pytest.approx(wanted, abs=1e-4)


def test_the_command_line_gives_the_same_response(server, decisor):
    printed = decisor("ask", "-m", ATTENTION, "--json", "--request", "-", stdin=json.dumps(ORDER)).stdout
    assert printed.strip().encode() == server.post(ORDER).body.strip()


@pytest.mark.parametrize("path", [DECISIONS, "/api/alpha/decisions", "/api/v1/systemone", SYSTEMONE + "?trace=1"])
def test_other_paths_answer_alike(server, path):
    assert answered(server, ORDER, path) == answered(server, ORDER)


@pytest.mark.parametrize("state", ["", {}, [], {"a": [1, 2.5, None, True]}, [{"role": "user"}], "nul \0 inside"])
def test_any_content_is_a_state(server, state):
    answered(server, asking(state=state))


@pytest.mark.parametrize(
    "question",
    [
        CHOICE | {"instructions": {"task": "route"}, "criteria": {"a": {"b": 1}, "c": ["d"]}},
        NOUL | {"instructions": ["first", "second"]},
        NOUL | {"criteria": None},
        NOUL | {"criteria": {}},
        NOUL | {"criteria": {"true": "Late", "false": None}},
        {"type": "noul", "criteria": {"false": "On time"}},
        {"type": "noul", "instructions": None, "criteria": {"true": "Late"}},
        score_of(2),
        score_of(10),
        SCORE | {"criteria": ["", "same", "same"]},
    ],
)
def test_forms_of_question(server, question):
    answered(server, asking(question))


DEFAULTED = CHOICE | {"instructions": "Choose the best matching option."}


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        (NOUL | {"type": "yes_no"}, NOUL),
        (NOUL | {"preset": "toxicity"}, NOUL),
        (NOUL | {"overflow": "truncate", "decision_adapter": False, "colour": "red"}, NOUL),
        (NOUL | {"choices": [{"key": "true", "description": "Late"}]}, NOUL | {"criteria": {"true": "Late"}}),
        (CHOICE | {"instructions": None}, DEFAULTED),
        (CHOICE | {"instructions": ""}, DEFAULTED),
        ({"type": "choice", "criteria": CHOICE["criteria"]}, DEFAULTED),
        (
            {"type": "choice", "choices": [{"key": "b", "description": "Bee"}, {"key": "a"}]},
            {"type": "choice", "criteria": {"b": "Bee", "a": None}},
        ),
        ({"type": "score", "levels": ["Low", "High"]}, {"type": "score", "criteria": ["Low", "High"]}),
    ],
)
def test_spellings_of_one_question(server, spelling, plain):
    assert answered(server, asking(spelling)) == answered(server, asking(plain))


@pytest.mark.parametrize(
    "fields",
    [
        {"x_nonce": "a", "x_trace_id": 5, "seed": 1, "keep_alive": "5m"},
        {"roles": {"ticket": "user"}},
        {"images": None, "videos": None, "files": None, "assets": None},
        {"images": [], "videos": [], "files": [], "assets": {}},
        {"options": {"max_tokens": 1, "long_context": True, "return_meta": False, "deadline_ms": 600_000}},
    ],
)
def test_fields_that_change_nothing(server, fields):
    assert answered(server, asking(**fields)) == answered(server, asking())


def test_ids_and_keys_come_back_as_sent(server):
    names = [" a ", "A", "a", "é", "e\u0301", "질문", "🙂", "a.b-c", "10", "2", 'quote"\\', "nul\0x", "nul\0y", "\n."]
    request = {"state": "", "questions": dict.fromkeys(names, CHOICE | {"criteria": dict.fromkeys(names)})}
    assert server.post(encode(request)).json() == answered(server, request)


def test_ids_and_other_questions_move_no_answer(server):
    alone = answered(server, asking(CHOICE))["answers"]["q"]
    crowded = asking() | {"questions": {"a": SCORE, "renamed": CHOICE, "b": NOUL}}
    assert answered(server, crowded)["answers"]["renamed"] == alone


def test_the_model_sees_options_in_request_order(server):
    backwards = CHOICE | {"criteria": dict(reversed(CHOICE["criteria"].items()))}
    first, second = (answered(server, asking(question))["answers"]["q"] for question in (CHOICE, backwards))
    assert first["probabilities"] != second["probabilities"]


def test_large_integers_keep_every_digit(server):
    first, second = (answered(server, asking(state=[2**70 + step]))["answers"] for step in (0, 1))
    assert first != second


def test_a_repeated_member_has_its_last_value_and_first_place(server):
    body = b'{"state": "no", "questions": {"a": 5, "b": %b, "a": %b}, "state": "yes"}' % (encode(SCORE), encode(NOUL))
    assert server.post(body).body == server.post({"state": "yes", "questions": {"a": NOUL, "b": SCORE}}).body


def test_structured_levels_are_values_or_text_by_route(server):
    request = asking(SCORE | {"criteria": ["plain", {"z": 1, "é": [2, None]}, ["a", "b"]]})
    answered(server, request)
    legend = server.post(request, DECISIONS).json()["answers"]["q"]["legend"]
    assert legend == {"0": "plain", "1": '{"z":1,"é":[2,null]}', "2": '["a","b"]'}


def test_input_coverage_is_reported_when_asked_for(server):
    answer = answered(server, asking(NOUL | {"require_full_input": True}))["answers"]["q"]
    assert answer["input_coverage"] == "complete"


def test_meta(server):
    meta = answered(server, asking(options=META))["meta"]
    known = "model_id revision model_sha256 dtype numerics engine accelerator device queue_ms compute_ms"
    assert {name for name in meta if not name.startswith("x_")} <= set(known.split())
    assert (meta["model_id"], meta["numerics"]) == (ATTENTION_ID, "exact")
    assert meta["queue_ms"] >= 0 and meta["compute_ms"] >= 0


def test_only_stock_models_are_marked_uncalibrated(server):
    assert answered(server, asking(model=STOCK_ID))["x_uncalibrated"] is True
    assert "x_uncalibrated" not in answered(server, asking())


def test_entropy_confidence(serve):
    with serve("-m", ATTENTION, "--confidence", "entropy") as server:
        for path in (SYSTEMONE, DECISIONS):
            for question in (CHOICE, SCORE):
                answer = server.post(asking(question), path).json()["answers"]["q"]
                entropy = -sum(p * math.log(p) for p in answer["probabilities"].values())
                assert answer["confidence"] == pytest.approx(1 - entropy / math.log(3))
