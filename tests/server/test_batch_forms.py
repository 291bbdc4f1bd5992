"""Several states in one request: `requests` on the batch route, and `states` on the others."""

import pytest
from wire import (
    ATTENTION_ID,
    BATCH,
    CHOICE,
    DECISIONS,
    DELTANET_ID,
    META,
    NOUL,
    ORDER,
    SYSTEMONE,
    answered,
    asking,
    choice_of,
    digits,
    refused,
    refused_as_malformed,
)

FORMS = [(BATCH, "requests"), (SYSTEMONE, "states"), (DECISIONS, "states")]
every_form = pytest.mark.parametrize(("path", "field"), FORMS)
whole_forms = pytest.mark.parametrize(("path", "field"), FORMS[:2])

ENTRIES = {"z": ORDER, "é 2": asking(CHOICE, {"a": 1}), "a": asking(), "again": asking()}
ONE_BAD = {"fine": asking(), "faulty": {"state": "", "questions": {"good": NOUL, "bad": choice_of(256)}}}


@every_form
@pytest.mark.parametrize("model", [ATTENTION_ID, DELTANET_ID])
def test_each_entry_is_answered_as_if_alone(server, path, field, model):
    alone = {name: answered(server, entry | {"model": model}) for name, entry in ENTRIES.items()}
    usage = {"input_tokens": sum(entry["usage"]["input_tokens"] for entry in alone.values()), "output_tokens": 0}
    response = server.post({"model": model, field: ENTRIES}, path).json()
    results = "responses" if path == BATCH else "states"
    assert response == {"model": model, results: alone, "usage": usage}
    assert list(response[results]) == list(ENTRIES)


@every_form
def test_options_apply_to_the_batch(server, path, field):
    assert server.post({field: ENTRIES, "options": META}, path).json()["meta"]["model_id"] == ATTENTION_ID


@whole_forms
def test_one_failed_question_fails_the_batch(server, path, field):
    reply = server.post({field: ONE_BAD}, path)
    refused(reply, 422, "question_failed", state="faulty", question="bad", says="options per choice")
    reply = server.post({field: {"fine": asking(), "long": asking(state=digits(9000, 0))}}, path)
    refused(reply, 400, "question_failed", state="long", question="q", says="maximum context length")


def test_decisions_answers_around_a_failed_question(server):
    states = server.post({"states": ONE_BAD}, DECISIONS).json()["states"]
    assert states == {name: server.post(entry, DECISIONS).json() for name, entry in ONE_BAD.items()}
    assert states["faulty"]["answers"]["bad"]["error"] == "invalid_question"


@every_form
@pytest.mark.parametrize("entry", [5, {"state": ""}, {"questions": {"q": NOUL}}, {"states": ENTRIES}])
def test_a_malformed_entry_is_named(server, path, field, entry):
    refused_as_malformed(server.post({field: {"fine": asking(), "faulty": entry}}, path), path, state="faulty")


@every_form
@pytest.mark.parametrize("entries", [{}, [asking()], "text"])
def test_entries_must_be_a_filled_object(server, path, field, entries):
    refused_as_malformed(server.post({field: entries}, path), path, says=field)


def test_the_batch_route_takes_no_single_request(server):
    refused_as_malformed(server.post(asking(), BATCH), BATCH, says="requests")


@pytest.mark.parametrize("path", [SYSTEMONE, DECISIONS])
@pytest.mark.parametrize("fields", [{"state": ""}, {"questions": {"q": NOUL}}, {"images": ["AA"]}, {"videos": ["AA"]}])
def test_states_exclude_the_fields_of_a_single_request(server, path, fields):
    refused(server.post({"states": ENTRIES, **fields}, path), 400, "invalid_request")


def test_an_entry_may_only_repeat_the_model(server):
    server.post({"model": DELTANET_ID, "requests": {"a": asking(model=DELTANET_ID)}}, BATCH).json()
    reply = server.post({"model": DELTANET_ID, "requests": {"a": asking(model=ATTENTION_ID)}}, BATCH)
    assert reply.status in (400, 422)
    refused(reply, reply.status, "invalid_request", state="a", says="model")


@every_form
def test_media_is_never_dropped(server, path, field):
    assets = {"assets": {"lamp": {"type": "image", "data_base64": "AAAA"}}}
    reply = server.post({field: {"a": asking(**assets)}}, path)
    refused(reply, 400, "invalid_request", reason="image_unsupported", state="a")
    refused(server.post({field: {"a": asking()}, **assets}, path), 400, "invalid_request", reason="image_unsupported")
