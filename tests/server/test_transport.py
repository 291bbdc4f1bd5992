"""Connections, framing and compressed bodies."""

import contextlib
import gzip

import pytest
from wire import (
    DECISIONS,
    GZIP,
    MIB,
    ORDER,
    SYSTEMONE,
    ZSTD,
    asking,
    encode,
    post_head,
    read_reply,
    refused,
    zstd_frame,
)

BODY = encode(ORDER)


@pytest.fixture(scope="module")
def answer(server):
    return server.post(BODY).json()


def test_many_connections_stay_open(server, answer):
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(150)]
        for _ in range(2):
            for connection in connections:
                connection.start(BODY)
            assert all(connection.reply().json() == answer for connection in connections)


def test_a_connection_outlives_a_bad_request(server, answer):
    with server.connect() as connection:
        for body, headers, status in [(b"{", {}, 422), (asking(model="absent"), {}, 400), (BODY, {}, 200)]:
            assert connection.post(body, headers=headers).status == status
        connection.request("GET", "/health")
        assert connection.reply().status == 200
        assert connection.post(BODY).json() == answer


def test_pipelined_requests_are_answered_in_order(server):
    request = post_head(f"Content-Length: {len(BODY)}") + BODY
    with server.raw_socket() as connection, connection.makefile("rb") as stream:
        connection.sendall(request * 2 + post_head("Content-Length: 1", "Connection: close") + b"{")
        assert [part[:3] for part in stream.read().split(b"HTTP/1.1 ")[1:]] == [b"200", b"200", b"422"]


@pytest.mark.parametrize(("body", "headers"), [(BODY, {}), (zstd_frame(BODY), ZSTD), (gzip.compress(BODY), GZIP)])
def test_chunked_bodies(server, answer, body, headers):
    with server.connect() as connection:
        connection.request("POST", SYSTEMONE, (body[at : at + 3] for at in range(0, len(body), 3)), headers)
        assert connection.reply().json() == answer


def test_expect_continue(server, answer):
    with server.raw_socket() as connection, connection.makefile("rb", buffering=0) as stream:
        connection.sendall(post_head(f"Content-Length: {len(BODY)}", "Expect: 100-continue"))
        assert stream.readline().startswith(b"HTTP/1.1 100") and stream.readline() == b"\r\n"
        connection.sendall(BODY)
        assert read_reply(connection).json() == answer


def test_http_1_0_needs_no_host(server, answer):
    with server.raw_socket() as connection:
        connection.sendall(b"POST /v1/systemone HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY))
        assert read_reply(connection).json() == answer


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "text/plain; charset=utf-8"},
        {"Accept": "text/html", "X-TypeSafe-Retry-Count": "2", "X-TypeSafe-SDK": "js"},
        {"TypeSafe-Danger-Zone-Images": "true", "TypeSafe-Danger-Zone-Long-Context": "true"},
        {"TypeSafe-Danger-Zone-Long-Context": "perhaps"},
        {"Content-Encoding": "identity"},
    ],
)
def test_headers_that_change_nothing(server, answer, headers):
    assert server.post(BODY, headers=headers).json() == answer


def test_the_default_frame_starts_as_those_of_node_do():
    assert zstd_frame(BODY).startswith(bytes.fromhex("28b52ffd0058"))


COMPRESSED = {
    "zstd without a size": (zstd_frame(BODY), ZSTD),
    "zstd with a size": (zstd_frame(BODY, content_size=len(BODY)), ZSTD),
    "zstd with an 8 MiB window": (zstd_frame(BODY, window_log=23), ZSTD),
    "zstd that grows to 12 MiB": (zstd_frame(BODY[:1], (b" ", 12 * MIB), BODY[1:]), ZSTD),
    "two zstd frames": (zstd_frame(BODY[:99]) + zstd_frame(BODY[99:]), ZSTD),
    "any case": (zstd_frame(BODY), {"content-ENCODING": "Zstd"}),
    "gzip": (gzip.compress(BODY), GZIP),
    "x-gzip": (gzip.compress(BODY), {"Content-Encoding": "x-gzip"}),
    "gzip that grows to 3 MiB": (gzip.compress(b" " * 3 * MIB + BODY), GZIP),
    "two gzip members": (gzip.compress(BODY[:99]) + gzip.compress(BODY[99:]), GZIP),
}

UNDECODABLE = {
    "not zstd": (BODY, ZSTD),
    "zstd cut off": (zstd_frame(BODY + b"  ")[:-1], ZSTD),
    "zstd with a wrong size": (zstd_frame(BODY, content_size=len(BODY) + 1), ZSTD),
    "zstd with a 16 MiB window": (zstd_frame(BODY, window_log=24), ZSTD),
    "zstd and more": (zstd_frame(BODY) + b"and more", ZSTD),
    "not gzip": (BODY, GZIP),
    "gzip cut off": (gzip.compress(BODY)[:-4], GZIP),
    "gzip with a wrong checksum": (gzip.compress(BODY)[:-8] + bytes(8), GZIP),
}


@pytest.mark.parametrize("name", COMPRESSED)
def test_compressed_bodies(server, answer, name):
    body, headers = COMPRESSED[name]
    assert server.post(body, headers=headers).json() == answer


@pytest.mark.parametrize("path", [SYSTEMONE, DECISIONS])
@pytest.mark.parametrize("name", UNDECODABLE)
def test_undecodable_bodies(server, path, name):
    body, headers = UNDECODABLE[name]
    reply = server.post(body, path, headers)
    refused(reply, 400, "invalid_request", error_type="api_usage_error", reason="encoding_malformed")


@pytest.mark.parametrize("path", [SYSTEMONE, DECISIONS])
@pytest.mark.parametrize("coding", ["br", "deflate", "gzip, zstd", "gzip, gzip"])
def test_unknown_codings(server, path, coding):
    reply = server.post(gzip.compress(BODY), path, {"Content-Encoding": coding})
    refused(reply, 415, "unsupported_media_type", error_type="unsupported_media_type", reason="encoding_unsupported")
