"""Many clients at once. Run this against a ThreadSanitizer build too: a report fails the test when the server stops."""

import collections
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from wire import (
    ATTENTION,
    ATTENTION_ID,
    BATCH,
    CHOICE,
    DECISIONS,
    DELTANET,
    DELTANET_ID,
    MIB,
    NOUL,
    SCORE,
    SYSTEMONE,
    ZSTD,
    answered,
    asking,
    choice_of,
    digits,
    encode,
    is_sanitized,
    refused,
    zstd_frame,
)

CLIENTS = 64
REQUEST_COUNT = 5000
DISTINCT_COUNT = 120

FOLDERS = {ATTENTION_ID: ATTENTION, DELTANET_ID: DELTANET}
MODEL_OPTIONS = ("--precision", "q8", "--threads", 2)
BOTH_MODELS = ("-m", ATTENTION, "-m", DELTANET, *MODEL_OPTIONS)

Call = collections.namedtuple("Call", "model body path headers")


def mixed_call(rng):
    """States grow from a few stems, so that requests share prefixes of every length. A few are refused."""

    def entry():
        stem = digits(rng.choices([0, 30, 100, 400], [2, 4, 4, 1])[0], rng.randrange(3))
        state = stem + digits(rng.randrange(40), rng.random())
        kinds = rng.choices([NOUL, CHOICE, SCORE, choice_of(1), choice_of(0)], [8, 4, 4, 1, 1], k=rng.randint(1, 4))
        questions = {f"q{i}": kind | {"instructions": f"Case {rng.randrange(99)}?"} for i, kind in enumerate(kinds)}
        return {"state": rng.choice([state, [{"role": "user", "content": state}]]), "questions": questions}

    model = rng.choice(list(FOLDERS))
    path = rng.choices([SYSTEMONE, DECISIONS, BATCH], [5, 3, 1])[0]
    body = encode({"model": model} | ({"requests": {"a": entry(), "b": entry()}} if path == BATCH else entry()))
    return Call(model, zstd_frame(body), path, ZSTD) if rng.random() < 0.2 else Call(model, body, path, {})


def outcome(client, call):
    reply = client.post(call.body, call.path, call.headers)
    return reply.status, reply.body


def from_every_client(server, items, send):
    """Deals the items out to CLIENTS connections, and gives each (item, what `send` returned)."""

    def run(client):
        with server.connect() as connection:
            return [(item, send(connection, item)) for item in items[client::CLIENTS]]

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [pair for pairs in pool.map(run, range(CLIENTS)) for pair in pairs]


def test_every_answer_is_that_of_a_fresh_server(serve):
    rng = random.Random(0)
    calls = [mixed_call(rng) for _ in range(DISTINCT_COUNT)]

    def ask_alone(call):
        with serve("-m", FOLDERS[call.model], *MODEL_OPTIONS) as fresh:
            return outcome(fresh, call)

    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(ask_alone, calls))
    assert {status for status, _ in alone} >= {200, 422}

    # The small cache gives hits, misses and evictions. With none, every request is computed beside others.
    for cache_mb, count in [(1, REQUEST_COUNT), (0, 6 * CLIENTS)]:
        order = rng.choices(range(len(calls)), k=count)
        with serve(*BOTH_MODELS, "--cache-mb", cache_mb) as server:
            results = from_every_client(server, order, lambda connection, index: outcome(connection, calls[index]))
            assert len(results) == count
            assert [index for index, result in results if result != alone[index]] == []
            assert server.metric("queue_depth") == 0


def test_overload_is_refused_and_passes(serve):
    requests = [asking(state=digits(300, number)) for number in range(4 * CLIENTS)]
    with serve("-m", ATTENTION, *MODEL_OPTIONS, "--max-queue", 2) as server:
        results = from_every_client(server, requests, lambda connection, request: connection.post(request))
        assert {reply.status for _, reply in results} == {200, 529}
        for request, reply in results:
            if reply.status == 529:
                refused(reply, 529, "overloaded")
                answered(server, request)
            else:
                assert reply.body == server.post(request).body


def test_clients_that_hang_up_harm_no_other(serve):
    def send(connection, number):
        with server.connect() as leaver:
            leaver.start(asking(state=digits(number % 7 * 100, number % 20)))
        return connection.post(asking(state=digits(100, number % 20))).body

    with serve("-m", ATTENTION, *MODEL_OPTIONS, "--cache-mb", 1, "--max-queue", 1000) as server:
        results = from_every_client(server, range(8 * CLIENTS), send)
        server.wait_until(lambda: server.metric("queue_depth") == 0, "an empty queue")
    with serve("-m", ATTENTION, *MODEL_OPTIONS, "--cache-mb", 0) as fresh:
        alone = [fresh.post(asking(state=digits(100, seed))).body for seed in range(20)]
    assert all(body == alone[number % 20] for number, body in results)


def test_memory_levels_off(serve):
    if is_sanitized():
        pytest.skip("a sanitizer holds on to freed memory")

    def send(connection, number):
        # The padding makes a body that is never freed show at once.
        body = asking(state=digits(50, number), model=list(FOLDERS)[number % 2], x_padding="x" * 20_000)
        if number % 5 == 0:
            body["questions"]["bad"] = choice_of(0)
        return connection.post(body).status

    wave = 4 * CLIENTS
    with serve(*BOTH_MODELS, "--cache-mb", 2) as server:
        sizes = []
        for start in range(0, 6 * wave, wave):
            assert {status for _, status in from_every_client(server, range(start, start + wave), send)} == {200, 422}
            sizes.append(server.memory())
        assert min(sizes[-2:]) < max(sizes[:2]) + 4 * MIB, sizes
