"""`decisor mcp`: line-delimited JSON-RPC on standard input and output."""

import json
import subprocess

import pytest
from support import PROGRAM, expected_probabilities, probabilities
from wire import ATTENTION, ORDER, asking, choice_of, digits, has_spoken

VERSION = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
    "io.modelcontextprotocol/clientCapabilities": {},
}


def message(method, number=1, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": {"_meta": ENVELOPE, **params}}


def decide(arguments, number=1):
    return message("tools/call", number, name="decide", arguments=arguments)


def initialize(version):
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}
    return message("initialize", 0) | {"params": params}


@pytest.fixture
def converse(decisor):
    """Sends the messages, or lines of text, closes the input, and gives the replies."""

    def run(*messages):
        lines = "".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in messages)
        output = decisor("mcp", "-m", ATTENTION, stdin=lines).stdout
        replies = [json.loads(line) for line in output.split("\n")[:-1]]
        assert all(reply["jsonrpc"] == "2.0" and ("result" in reply) != ("error" in reply) for reply in replies)
        return replies

    return run


def test_discover(converse):
    (reply,) = converse(message("server/discover"))
    assert VERSION in reply["result"]["supportedVersions"] and "tools" in reply["result"]["capabilities"]


@pytest.mark.parametrize("version", ["2025-06-18", "2025-11-25"])
def test_the_older_opening(converse, version):
    call = decide(ORDER) | {"params": {"name": "decide", "arguments": ORDER}}
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    opened, pong, called = converse(initialize(version), notification, message("ping") | {"params": {}}, call)
    assert opened["result"]["protocolVersion"] == version and "tools" in opened["result"]["capabilities"]
    assert opened["result"]["serverInfo"]["name"] == "decisor"
    assert "result" in pong and not called["result"].get("isError")


def test_a_batch_gets_a_batch(decisor):
    """As in the examples of the JSON-RPC 2.0 specification."""
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [decide(ORDER, "a"), notification, 5, message("made/up", "b"), decide(ORDER, "c")]
    sent = [initialize("2025-03-26"), [notification, notification], batch, []]
    output = decisor("mcp", "-m", ATTENTION, "--precision", "f32", stdin="\n".join(map(json.dumps, sent))).stdout
    opened, replies, empty = map(json.loads, output.splitlines())
    assert opened["result"]["protocolVersion"] == "2025-03-26"
    codes = [(reply["id"], reply.get("error", {}).get("code")) for reply in [*replies, empty]]
    assert codes == [("a", None), (None, -32600), ("b", -32601), ("c", None), (None, -32600)]
    wanted = expected_probabilities(ATTENTION, "damaged-order")
    for question, answer in replies[3]["result"]["structuredContent"]["answers"].items():
        assert probabilities(answer) == pytest.approx(wanted[question], abs=1e-4)


def test_an_unknown_version_gets_a_known_one(converse):
    (reply,) = converse(initialize("1999-01-01"))
    assert "2024-11-05" <= reply["result"]["protocolVersion"] <= VERSION


def test_there_is_one_tool(converse):
    (reply,) = converse(message("tools/list"))
    (tool,) = reply["result"]["tools"]
    assert tool["name"] == "decide" and tool["description"]
    assert tool["inputSchema"]["type"] == "object" and set(tool["inputSchema"]["required"]) == {"state", "questions"}


@pytest.mark.parametrize("body", [ORDER, asking(state={"z": 2**70, "a": [1.0, "\0\n\u2028🙂"]}, model="jev-latest")])
def test_decide_answers_as_the_server_does(converse, server, body):
    (reply,) = converse(decide(body))
    (content,) = reply["result"]["content"]
    assert not reply["result"].get("isError")
    assert json.loads(content["text"]) == reply["result"]["structuredContent"] == server.post(body).json()


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ({}, "state"),
        (asking(choice_of(256)), "options per choice"),
        (asking(state=digits(100_000, 0)), "maximum context length"),
        (asking(images=["AAAA"]), "images"),
    ],
    ids=["empty", "options", "length", "media"],
)
def test_a_bad_request_is_a_tool_error(converse, body, phrase):
    failed, after = converse(decide(body), decide(ORDER, 2))
    assert failed["result"]["isError"] is True and phrase in failed["result"]["content"][0]["text"]
    assert not after["result"].get("isError")


@pytest.mark.parametrize(
    ("sent", "number", "code"),
    [
        (message("resources/list", "a"), "a", -32601),
        (message("made/up", 2**70), 2**70, -32601),
        (message("tools/call", name="other", arguments={}), 1, -32602),
        ({"jsonrpc": "2.0", "id": 1}, 1, -32600),
        ("5", None, -32600),
        ('{"jsonrpc": ', None, -32700),
        ("[" * 100_000, None, -32700),
    ],
    ids=["method", "large id", "tool", "no method", "not an object", "cut off", "deep"],
)
def test_protocol_errors_end_nothing(converse, sent, number, code):
    failed, after = converse(sent, message("tools/list", 2))
    assert (failed.get("id"), failed["error"]["code"]) == (number, code)
    assert after["id"] == 2 and "result" in after


def test_notifications_and_blank_lines_get_no_reply(converse):
    assert converse({"jsonrpc": "2.0", "method": "notifications/made-up"}, "") == []


def test_a_reply_does_not_wait_for_more_input(environment):
    command = [PROGRAM, "mcp", "-m", ATTENTION]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(json.dumps(decide(ORDER)).encode() + b"\n")
        assert has_spoken(process.stdout, 60) and json.loads(process.stdout.readline())["id"] == 1
    assert process.returncode == 0
