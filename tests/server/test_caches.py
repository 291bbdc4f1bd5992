"""Caches across requests save work and never move an answer. Work is counted in tokens, not timed."""

import pytest
from wire import ATTENTION, CHOICE, DELTANET, META, MIB, NOUL, SCORE, answered, asking, digits

# A DeltaNet state is saved a little before the end of the request's state, so that much is computed again.
MARGIN = 32


@pytest.fixture(scope="module", params=[ATTENTION, DELTANET], ids=["attention", "deltanet"])
def folder(request):
    return request.param


@pytest.fixture(scope="module", params=["f32", "q8"])
def model_options(request, folder):
    return "-m", folder, "--precision", request.param


@pytest.fixture(scope="module")
def cached(serve, model_options):
    with serve(*model_options) as running:
        yield running


@pytest.fixture(scope="module")
def uncached(serve, model_options):
    with serve(*model_options, "--cache-mb", 0) as running:
        yield running


@pytest.fixture
def saving(cached, uncached):
    """Gives the tokens that a request computed, and those that the cache spared it, once its answer is checked."""

    def measure(request, server=cached):
        response, plain = (answered(each, request | {"options": META}) for each in (server, uncached))
        computed, whole = (each.pop("meta")["x_computed_tokens"] for each in (response, plain))
        assert response == plain
        return computed, whole - computed

    return measure


def test_a_repeated_request_is_answered_from_memory(saving):
    request = asking(CHOICE, digits(300, "repeat"))
    assert saving(request)[0] > 300
    assert saving(request)[0] == 0
    assert saving(request | {"questions": {"renamed": CHOICE}})[0] == 0


def test_only_new_rows_are_computed(saving):
    first, second = (digits(200, seed) for seed in ("first", "second"))
    known = NOUL | {"instructions": first}
    saving(asking(known, ""))
    computed, spared = saving({"state": "", "questions": {"old": known, "new": NOUL | {"instructions": second}}})
    assert computed > 200 and spared > 200


def test_a_new_question_about_a_known_state(saving):
    state = digits(600, "known")
    saving(asking(NOUL, state))
    for question in (CHOICE, SCORE):
        computed, spared = saving(asking(question, state))
        assert computed > 0 and spared >= 600 - MARGIN


def test_a_conversation_that_grows(saving):
    turns = []
    for number in range(5):
        turns.append({"role": ["user", "assistant"][number % 2], "content": digits(150, f"turn {number}")})
        assert saving(asking(state=turns))[1] >= 150 * number


def test_a_policy_ahead_of_each_case(saving):
    policy = digits(500, "policy")
    spared = [saving(asking(state=f"{policy} {case}{digits(100, case)}"))[1] for case in "abcd"]
    assert min(spared[2:]) >= 500


def test_states_that_nearly_match(saving):
    state = digits(200, "near")
    saving(asking(state=state))
    for at in (199, 190, 184, 183, 128, 64, 63, 1, 0):
        saving(asking(state=state[:at] + "x" + state[at + 1 :]))
        saving(asking(state=state[:at]))


def test_one_state_is_computed_once_for_all_its_questions(uncached):
    request = {"state": digits(600, "once"), "questions": {"a": NOUL, "b": CHOICE, "c": SCORE}, "options": META}
    response = answered(uncached, request)
    assert response["usage"]["input_tokens"] - response["meta"]["x_computed_tokens"] >= 2 * 600


def test_no_budget_keeps_nothing(uncached):
    request = asking(state=digits(100, "nothing"), options=META)
    assert all(answered(uncached, request)["meta"]["x_computed_tokens"] > 100 for _ in range(2))
    assert uncached.metric("cache_bytes") == 0


def test_the_budget_holds_and_the_oldest_goes(serve, model_options, saving):
    with serve(*model_options, "--cache-mb", 1) as small:
        for number in range(24):
            saving(asking(state=digits(200, number)), small)
            assert 0 < small.metric("cache_bytes") <= MIB
        assert saving(asking(SCORE, digits(200, 23)), small)[1] >= 200 - MARGIN
        assert saving(asking(SCORE, digits(200, 0)), small)[1] < MARGIN


def test_a_state_larger_than_the_budget_is_harmless(serve, model_options, saving):
    with serve(*model_options, "--cache-mb", 1) as small:
        for question in (NOUL, SCORE):
            saving(asking(question, digits(1900, "large")), small)
            assert small.metric("cache_bytes") <= MIB
