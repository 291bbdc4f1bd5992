"""Slow, cut-off, oversized and explosive bodies are refused in bounded memory, while another client is served."""

import contextlib
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from wire import (
    ATTENTION,
    DECISIONS,
    GZIP,
    MIB,
    NOUL,
    SLOW,
    SYSTEMONE,
    ZSTD,
    asking,
    digits,
    encode,
    has_spoken,
    is_sanitized,
    post_head,
    read_reply,
    refused,
    refused_as_malformed,
    zstd_frame,
)

LIMIT = 2 * MIB
BODY = encode(asking())


@contextlib.contextmanager
def unharmed(server, allowance):
    """Another client gets its answers from before the block until after it, and the peak of memory stays bounded."""
    done = threading.Event()

    def keep_asking(connection):
        while not done.wait(0.01):
            assert connection.post(BODY).json() == answer
        assert connection.post(BODY).json() == answer

    with server.connect() as connection, ThreadPoolExecutor(1) as pool:
        answer = connection.post(BODY).json()
        before = server.memory("VmHWM")
        bystander = pool.submit(keep_asking, connection)
        try:
            yield
        finally:
            done.set()
        bystander.result()
    assert server.memory("VmHWM") - before < allowance or is_sanitized()


@pytest.fixture
def strict(serve):
    with serve("-m", ATTENTION, "--max-body-mb", LIMIT // MIB) as server, unharmed(server, 32 * MIB):
        yield server


def too_large(reply, limit=LIMIT):
    refused(reply, 413, "request_too_large", error_type="request_too_large", limit=limit)


def gzip_of_spaces(mebibytes):
    """After a full flush a block stands alone, so it can be repeated instead of compressed again."""
    compressor = zlib.compressobj(wbits=31)
    first, repeated = (compressor.compress(b" " * MIB) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + repeated * (mebibytes - 1)


def test_the_limit_holds_as_sent_and_as_decoded(strict):
    def padded(size):
        return BODY, (b" ", size - len(BODY))

    strict.post(BODY.ljust(LIMIT)).json()
    strict.post(zstd_frame(*padded(LIMIT)), headers=ZSTD).json()
    for path in (SYSTEMONE, DECISIONS):
        too_large(strict.post(zstd_frame(*padded(LIMIT + 1)), path, ZSTD))


@pytest.mark.parametrize("extra", [(), ("Expect: 100-continue",)])
def test_a_declared_length_is_refused_before_the_body(strict, extra):
    for length in (LIMIT + 1, 1 << 32, 1 << 62):
        with strict.raw_socket() as connection:
            connection.sendall(post_head(f"Content-Length: {length}", *extra))
            too_large(read_reply(connection))


def test_a_body_that_never_ends_is_cut(strict):
    chunk = b"%x\r\n%b\r\n" % (MIB, b" " * MIB)
    with strict.raw_socket() as connection:
        connection.sendall(post_head("Transfer-Encoding: chunked"))
        with contextlib.suppress(ConnectionError):
            for _ in range(256):
                connection.sendall(chunk)
                if has_spoken(connection):
                    break
            else:
                pytest.fail("the server was still reading after 256 MiB")
        if reply := read_reply(connection):
            too_large(reply)


def test_slow_requests_are_cut(strict):
    """Only the one that keeps above 8 KiB/s is answered. A fast start buys no time, and headers have a deadline."""
    with contextlib.ExitStack() as stack:
        trickle, silent, tiring, headers, steady = (stack.enter_context(strict.raw_socket()) for _ in range(5))
        tiring.sendall(post_head(f"Content-Length: {LIMIT}") + b" " * MIB)
        headers.sendall(post_head("X-Slow: ")[:-4])
        steady.sendall(post_head(f"Content-Length: {LIMIT}"))
        for connection in (trickle, silent):
            connection.sendall(post_head("Content-Length: 100000") + b" ")
        remaining = LIMIT
        while not all(map(has_spoken, (trickle, silent, tiring, headers))):
            assert remaining > 10_000, "the server put up with a slow body for 20 seconds"
            remaining -= steady.send(b" " * 10_000)
            for connection in (trickle, tiring, headers):
                with contextlib.suppress(ConnectionError):
                    connection.send(b"a")
            assert not has_spoken(steady, 0.1)
        for connection in (trickle, silent, tiring):
            refused(read_reply(connection), 408, "request_timeout", says="8 KiB")
        assert read_reply(headers) is None
        steady.sendall(BODY.rjust(remaining))
        read_reply(steady).json()


@pytest.mark.parametrize(
    "sent",
    [
        post_head(f"Content-Length: {len(BODY) + 1}") + BODY,
        post_head("Transfer-Encoding: chunked") + b"%x\r\n%b\r\n" % (len(BODY), BODY),
        post_head("Content-Length: 999", "Content-Encoding: zstd") + zstd_frame(BODY)[:20],
        post_head("Transfer-Encoding: chunked") + b"not a size\r\n",
        post_head("Content-Length: -1"),
        post_head()[:-9],
    ],
    ids=["plain", "chunked", "zstd", "bad chunk", "bad length", "headers"],
)
def test_a_cut_off_request_is_not_answered(strict, sent):
    with strict.raw_socket() as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        reply = read_reply(connection)
        assert reply is None or 400 <= reply.status < 500


def test_abandoned_bodies_are_freed(strict):
    for _ in range(60):
        with strict.raw_socket() as connection:
            connection.sendall(post_head(f"Content-Length: {LIMIT}") + b" " * MIB)
            connection.shutdown(socket.SHUT_WR)
            read_reply(connection)


def test_deep_nesting(strict):
    depth = 100_000
    for state in (b"[" * depth + b"]" * depth, b'{"a":' * depth + b"0" + b"}" * depth, b"[" * depth):
        for path in (SYSTEMONE, DECISIONS):
            body = b'{"questions": {"q": %b}, "state": %b}' % (encode(NOUL), state)
            refused_as_malformed(strict.post(body, path), path, says="64")


@pytest.mark.skipif(is_sanitized(), reason="sanitizers keep freed memory")
def test_parsed_bodies_share_a_budget(serve):
    """Each body parses to 12 MiB, which it keeps while it waits behind a long request. The budget is 384 MiB."""
    nested = b",".join([b"[" * 50 + b"]" * 50] * 10_000)
    with serve(*SLOW) as server, contextlib.ExitStack() as stack:
        before = server.memory("VmHWM")
        body = encode(asking(state=digits(8000, "long")))[:-1] + b', "x_unread": [%b]}' % nested
        connections = [stack.enter_context(server.connect()) for _ in range(60)]
        for connection in connections:
            connection.start(body)
        server.wait_until(
            lambda: server.metric("queue_depth") + server.metric("requests_total", status=529) == 60, "all"
        )
        assert server.memory("VmHWM") - before < 450 * MIB
        replies = (each.reply() for each in reversed(connections) if has_spoken(each.sock, 0.1))
        refused(next(reply for reply in replies if reply.status != 200), 529, "overloaded")
        server.post(BODY).json()
        stack.close()
        server.wait_until(lambda: server.metric("request_memory_bytes") == 0, "that the budget is free again")


def test_bombs(strict):
    too_large(strict.post(zstd_frame((b" ", 1 << 30)), headers=ZSTD))
    too_large(strict.post(zstd_frame((b" ", MIB)) * 1024, headers=ZSTD))
    too_large(strict.post(gzip_of_spaces(512), headers=GZIP))
    assert strict.post(zstd_frame(BODY, content_size=1 << 40), headers=ZSTD).status in (400, 413)
    assert strict.post(zstd_frame(BODY, window_log=31), headers=ZSTD).status == 400


def test_bombs_at_the_default_limit(serve):
    with serve("-m", ATTENTION) as server, unharmed(server, 3 * 96 * MIB):
        too_large(server.post(zstd_frame((b" ", 1 << 32)), headers=ZSTD), 96 * MIB)
        too_large(server.post(gzip_of_spaces(512), headers=GZIP), 96 * MIB)


@pytest.mark.parametrize("filler", [b"7", b"a", b" "], ids=["digits", "one word", "spaces"])
def test_a_huge_state_within_the_body_limit(serve, filler):
    body = zstd_frame(b'{"questions": {"q": %b}, "state": "' % encode(NOUL), (filler, 16 * MIB), b'"}')
    with serve("-m", ATTENTION) as server, unharmed(server, 8 * 16 * MIB):
        assert server.post(body, headers=ZSTD).json(400)["detail"]["error_type"] == "max_tokens_exceeded"
