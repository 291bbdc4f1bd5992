"""Queueing, cancelling, deadlines and draining, by the order of events: one scalar thread makes long work last."""

import contextlib

import pytest
from wire import (
    ATTENTION,
    BATCH,
    DECISIONS,
    NOUL,
    SLOW,
    SYSTEMONE,
    answered,
    asking,
    choice_of,
    digits,
    has_spoken,
    refused,
)

# Many seconds of work, which no test waits for.
LONG = asking(state=digits(8000, "long"))


def wait_for_depth(server, depth):
    server.wait_until(lambda: server.metric("queue_depth") == depth, f"{depth} queued request(s)")


@contextlib.contextmanager
def queued(server, request):
    """A connection whose request the server has accepted. Leaving the block hangs up."""
    depth = server.metric("queue_depth")
    with server.connect() as connection:
        connection.start(request)
        wait_for_depth(server, depth + 1)
        yield connection


def test_short_requests_pass_a_long_one(serve):
    with serve(*SLOW) as server, queued(server, LONG) as long:
        for number in range(5):
            answered(server, asking(state=digits(40, number)))
        assert server.get("/health").status == server.get("/health/live").status == 200
        assert not has_spoken(long.sock)


def test_short_requests_do_not_starve_a_longer_one(serve):
    with serve(*SLOW) as server, contextlib.ExitStack() as stack:
        longer = stack.enter_context(queued(server, asking(state=digits(600, "longer"))))
        stream = [stack.enter_context(server.connect()) for _ in range(8)]
        for number in range(2000):
            connection = stream[number % len(stream)]
            if number >= len(stream):
                connection.reply().json()
            if has_spoken(longer.sock):
                break
            connection.start(asking(state=digits(150, number)))
        else:
            pytest.fail("the longer request was never answered")
        longer.reply().json()


def test_waiting_requests_share_their_prefix(serve):
    state = digits(1100, "shared")
    requests = [asking(NOUL | {"instructions": f"Is {letter} late?"}, state) for letter in "abc"]
    with serve(*SLOW, "--cache-mb", 0) as server, contextlib.ExitStack() as stack:
        before = server.metric("computed_tokens_total")
        with queued(server, asking(state=digits(4000, "ahead"))):
            waiting = [stack.enter_context(queued(server, request)) for request in requests]
        together = [connection.reply().json() for connection in waiting]
        assert server.metric("computed_tokens_total") - before < 2 * 1100
        assert together[-1] == answered(server, requests[-1])


def test_work_is_dropped_when_its_client_leaves(serve):
    with serve(*SLOW) as server:
        with queued(server, LONG), queued(server, asking(state=digits(8000, "behind"))):
            answered(server, asking())
        wait_for_depth(server, 0)
        assert server.metric("computed_tokens_total") < 8000
        server.wait_until(lambda: server.metric("requests_total", status=499) == 2, "two requests counted as 499")


def test_dropped_work_leaves_nothing_wrong_in_the_cache(serve):
    request = asking(state=LONG["state"][:300])
    with serve(*SLOW) as fresh:
        alone = answered(fresh, request)
    with serve(*SLOW) as server:
        with queued(server, LONG):
            answered(server, asking())
        wait_for_depth(server, 0)
        assert answered(server, request) == alone


def test_a_deadline_drops_waiting_work(serve):
    late = asking(state=digits(8000, "late"), options={"deadline_ms": 20})
    with serve(*SLOW) as server, queued(server, LONG) as long:
        named = {"question_error": "deadline_exceeded", "reason": "deadline", "question": "q"}
        refused(server.post(late), 504, "question_failed", error_type="deadline_exceeded", **named)

        late["questions"]["certain"] = choice_of(1)
        answers = server.post(late, DECISIONS).json()["answers"]
        assert (answers["q"]["error"], answers["q"]["reason"]) == ("deadline_exceeded", "deadline")
        assert answers["certain"]["choice"] == "0"
        assert not has_spoken(long.sock) and server.metric("queue_depth") == 1


@pytest.mark.parametrize("bound", [("--max-queue", 1), ("--max-queue-tokens", 8200)], ids=["requests", "tokens"])
def test_a_full_queue_refuses_and_recovers(serve, bound):
    request = asking(state=digits(300, "extra"))
    attempts = [(request, SYSTEMONE, 529), (request, DECISIONS, 429), ({"requests": {"a": request}}, BATCH, 529)]
    with serve(*SLOW, *bound) as server:
        with queued(server, LONG):
            for body, path, status in attempts:
                reply = server.post(body, path)
                refused(reply, status, "overloaded", error_type="overloaded")
                assert reply.headers["Retry-After"] == "1"
            assert server.get("/health/live").status == 200
        wait_for_depth(server, 0)
        answered(server, request)


def test_sigterm_finishes_accepted_work(serve):
    with serve(*SLOW) as server, server.connect() as early, server.connect() as accepted:
        with queued(server, LONG):
            accepted.start(asking(state=digits(1500, "accepted")))
            wait_for_depth(server, 2)
            server.terminate()
            server.wait_until(lambda: server.get("/health").status == 503, "that it is stopping")
            for reply in (early.post(asking()), server.post(asking(), DECISIONS)):
                refused(reply, 503, "not_ready")
        assert accepted.reply().json()["usage"]["input_tokens"] > 1500


def test_idle_connections_do_not_delay_the_exit(serve):
    with contextlib.ExitStack() as stack:
        with serve("-m", ATTENTION) as server:
            connection = stack.enter_context(server.connect())
            connection.post(asking()).json()
        assert connection.sock.recv(1) == b""
