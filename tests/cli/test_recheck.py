"""--recheck: close calls get the bits of f32, and all other answers keep theirs."""

import json
import statistics

import pytest
from helpers import ATTENTION, ORDER, RECURRENT, ask, assert_refused, send
from support import MODELS3, REQUESTS, REQUESTS3, probabilities

WITH_MEDIA = next(request for request in REQUESTS3.values() if "images" in request and len(request["questions"]) > 1)
CASES = [(ATTENTION, ORDER), (RECURRENT, REQUESTS["structured-state"]), (MODELS3 / "d3-prefix-causal", WITH_MEDIA)]


def lead(answer):
    second, best = sorted(probabilities(answer).values())[-2:]
    return best - second


@pytest.mark.parametrize("flags", [[], ["--average-orders"], ["--cache-mb", 64]], ids=str)
@pytest.mark.parametrize("precision", ["q8", "q4"])
@pytest.mark.parametrize(("model", "request_body"), CASES, ids=["attention", "recurrent", "media"])
def test_only_close_calls_are_answered_again(decisor, model, request_body, precision, flags):
    exact, fast = (ask(decisor, model, request_body, "--precision", name, *flags) for name in ("f32", precision))
    leads = {name: lead(answer) for name, answer in fast["answers"].items()}
    assert all(fast["answers"][name] != exact["answers"][name] for name in leads)
    for margin in (0, statistics.mean(leads.values()), 1):
        found = ask(decisor, model, request_body, "--precision", precision, "--recheck", margin, *flags)
        wanted = {name: (exact if leads[name] < margin else fast)["answers"][name] for name in leads}
        assert found == fast | {"answers": wanted}


def test_cached_answers_and_prefixes_do_not_mix_precisions(decisor):
    first, *others = ORDER["questions"]
    bodies = [ORDER | {"questions": {name: ORDER["questions"][name] for name in names}} for names in ([first], others)]
    bodies += [ORDER, ORDER]
    calls = [
        {"jsonrpc": "2.0", "id": index, "method": "tools/call", "params": {"name": "decide", "arguments": body}}
        for index, body in enumerate(bodies)
    ]
    lines = "".join(json.dumps(call) + "\n" for call in calls)
    replies = decisor("mcp", "-m", RECURRENT, "--precision", "q8", "--recheck", 1, stdin=lines).stdout.splitlines()
    assert len(replies) == len(bodies)
    for reply in map(json.loads, replies):
        wanted = ask(decisor, RECURRENT, bodies[reply["id"]], "--precision", "f32")
        assert json.loads(reply["result"]["content"][0]["text"]) == wanted


@pytest.mark.parametrize("margin", ["", "5%", "0,05", "-0.1", "1.5", "nan"])
def test_a_bad_margin_is_refused(decisor, margin):
    assert_refused(send(decisor, "ask", ATTENTION, ORDER, "--recheck", margin, status=2), "--recheck", "0 to 1")
