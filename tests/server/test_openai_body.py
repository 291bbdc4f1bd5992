"""OpenAI's Decisions body, which shares /v1/decisions and is told apart by its array of questions."""

import pytest
from wire import ATTENTION_ID, DECISIONS, DELTANET_ID, SYSTEMONE, answered, asking, digits, refused

TEXT = "The lamp came broken."
PREDICATE = {"type": "predicate", "name": "late", "instructions": "Is it late?"}
CHOICE = {
    "type": "choice",
    "name": "team",
    "instructions": "Who acts?",
    "choices": [{"value": "returns", "description": "Damage"}, {"value": "billing"}],
}
SCORE = {
    "type": "score",
    "name": "haste",
    "instructions": "How urgent?",
    "levels": [{"label": "Low"}, {"label": "Now"}],
}


def body(*questions, **fields):
    return {"model": "jev-latest", "input": TEXT, "questions": list(questions or [PREDICATE])} | fields


def messages(*parts):
    return [{"role": "user", "content": list(parts)}]


def refused_as_openai(reply, status=400):
    error = reply.json(status)["error"]
    assert error["type"] == "invalid_request_error" and error["message"] and {"param", "code"} <= set(error)
    return error


def test_answers_are_those_of_the_native_body(server):
    questions = {
        "haste": {"type": "score", "instructions": "How urgent?", "criteria": ["Low", "Now"]},
        "late": {"type": "noul", "instructions": "Is it late?"},
        "team": {"type": "choice", "instructions": "Who acts?", "criteria": {"returns": "Damage", "billing": None}},
    }
    native = answered(server, {"state": TEXT, "questions": questions})
    haste, late, team = native["answers"].values()
    response = server.post(body(SCORE, PREDICATE, CHOICE), DECISIONS).json()
    assert response["model"] == ATTENTION_ID
    assert response["answers"] == [
        {
            "type": "score",
            "name": "haste",
            "score": haste["score"],
            "confidence": haste["confidence"],
            "probabilities": [
                {"value": index, "label": label, "probability": haste["probabilities"][str(index)]}
                for index, label in enumerate(["Low", "Now"])
            ],
        },
        {"type": "predicate", "name": "late", "probability": late["noul"]},
        {
            "type": "choice",
            "name": "team",
            "choice": team["choice"],
            "confidence": team["confidence"],
            "probabilities": [{"value": key, "probability": p} for key, p in team["probabilities"].items()],
        },
    ]
    usage, tokens = response["usage"], native["usage"]["input_tokens"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (tokens, 0, tokens)
    assert set(usage["input_tokens_details"]) == {"cached_tokens", "cache_write_tokens"}
    assert usage["output_tokens_details"] == {"reasoning_tokens": 0}


def test_every_part_of_every_message_is_read(server):
    def probability(first, second, third):
        parts = [{"type": "input_text", "text": text} for text in (first, second, third)]
        request = body(input=messages(*parts[:2]) + messages(parts[2]))
        return server.post(request, DECISIONS).json()["answers"][0]["probability"]

    assert len({probability(*texts) for texts in ("abc", "xbc", "axc", "abx")}) == 4


def test_a_level_description_reaches_the_model(server):
    described = SCORE | {"levels": [{"label": "Low", "description": "It can wait"}, {"label": "Now"}]}
    plain, other = (server.post(body(question), DECISIONS).json()["answers"][0] for question in (SCORE, described))
    assert [level["label"] for level in other["probabilities"]] == ["Low", "Now"]
    assert other["score"] != plain["score"]


def test_the_model_is_chosen_by_name(server):
    assert server.post(body(model=DELTANET_ID), DECISIONS).json()["model"] == DELTANET_ID
    assert refused_as_openai(server.post(body(model="gpt-4"), DECISIONS), 404)["code"] == "model_not_found"


@pytest.mark.parametrize(
    "malformed",
    [
        body(questions=[]),
        body(input=None),
        body(input=5),
        body(input=[5]),
        body(input=messages({"type": "input_text"})),
        body(input=messages({"type": "input_audio", "text": "x"})),
        body(5),
        body(PREDICATE, PREDICATE | {"name": "other", "type": "box"}),
        body(CHOICE | {"choices": []}),
        body(CHOICE | {"choices": [{"value": "a"}, {"value": "a"}]}),
        body(CHOICE | {"choices": [{"value": "a"}, {"description": "b"}]}),
        body(CHOICE | {"choices": [{"value": str(index)} for index in range(256)]}),
        body(SCORE | {"levels": [{"label": "a"}, {}]}),
        body(SCORE | {"levels": [{"label": str(index)} for index in range(11)]}),
    ],
)
def test_malformed_bodies(server, malformed):
    refused_as_openai(server.post(malformed, DECISIONS))


def test_long_input_is_refused(server):
    error = refused_as_openai(server.post(body(input=digits(9000, 0)), DECISIONS))
    assert "maximum context length" in error["message"]


def test_an_image_is_refused_by_name(server):
    parts = [{"type": "input_text", "text": TEXT}, {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    reply = server.post(body(input=messages(*parts)), DECISIONS)
    refused_as_openai(reply)
    assert b"image_unsupported" in reply.body


def test_systemone_takes_no_array_of_questions(server):
    refused(server.post(asking() | {"questions": [PREDICATE]}, SYSTEMONE), 422, "invalid_request", says="questions")


@pytest.mark.parametrize(
    ("change", "meant"),
    [
        ({"image": "AAAA"}, "images"),
        ({"questions": [{"type": "score", "instruction": "How late?", "levels": [{"label": "a"}]}]}, "instructions"),
        ({"questions": [{"type": "choice", "choices": [{"value": "a", "desciption": "b"}]}]}, "description"),
    ],
)
def test_a_misspelt_field_is_refused(server, change, meant):
    body = {"input": TEXT, "questions": [{"type": "predicate", "instructions": "Late?"}]} | change
    assert f'did you mean "{meant}"' in server.post(body, DECISIONS).json(400)["error"]["message"]
