"""Bodies from other projects' tests, and JSON that every parser must accept."""

import json

import pytest
from wire import DECISIONS, NOUL, answered, asking, check_answer, encode, refused, refused_as_malformed

CONTENT = (str, dict, list)


def is_valid(question):
    """What the API demands of criteria. These bodies break no other rule."""
    criteria = question.get("criteria")
    if question["type"] == "score":
        return isinstance(criteria, list) and all(isinstance(level, CONTENT) for level in criteria)
    if criteria is None:
        return question["type"] == "noul"
    return isinstance(criteria, dict) and all(text is None or isinstance(text, CONTENT) for text in criteria.values())


def check_odd_shape(server, request):
    invalid = [name for name, question in request["questions"].items() if not is_valid(question)]
    if not invalid:
        assert answered(server, request) == answered(server, request, DECISIONS)
        return
    body = refused(server.post(request), 422, "question_failed", question=invalid[0], reason="question_malformed")
    assert [item["loc"][2] for item in body["detail"]] == invalid

    reply = server.post(request, DECISIONS)
    if invalid == list(request["questions"]):
        refused(reply, 400, "invalid_request", question=invalid[0], reason="question_malformed")
        return
    answers = reply.json()["answers"]
    assert list(answers) == list(request["questions"])
    for name, question in request["questions"].items():
        if name in invalid:
            assert (answers[name]["type"], answers[name]["error"]) == (question["type"], "invalid_question")
        else:
            check_answer(answers[name], with_text_levels(question))


def with_text_levels(question):
    def text(level):
        compact = json.dumps(level, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
        return level if isinstance(level, str) else compact

    return question | {"criteria": list(map(text, question["criteria"]))} if question["type"] == "score" else question


def test_odd_shapes(server, data):
    rows = [json.loads(line) for line in (data / "requests" / "odd-shapes.jsonl").read_bytes().splitlines()]
    assert rows
    for row in rows:
        try:
            check_odd_shape(server, row["request"])
        except AssertionError as error:
            raise AssertionError(row["id"]) from error


@pytest.mark.parametrize("path", ["/v1/systemone", DECISIONS])
def test_json_texts_as_states(server, data, path):
    files = sorted((data / "formats" / "json").glob("*.json"))
    assert files
    for file in files:
        text = file.read_bytes()
        reply = server.post(b'{"state": %b, "questions": {"q": %b}}' % (text, encode(NOUL)), path)
        if isinstance(state := json.loads(text), CONTENT):
            assert reply.json() == answered(server, asking(state=state), path), file.name
        else:
            refused_as_malformed(reply, path, says="state")
