"""The requests that the benchmarks time."""

import bisect
from collections.abc import Callable

import checkout
from reference.decision3 import Decision3Prompts
from reference.json_files import JsonObject
from reference.prompts import Decision2Prompts, StockPrompts
from reference.sample_media import image_url
from reference.sample_requests import REQUESTS

TITLES = {
    "short": "One short question",
    "example": "The three-question example",
    "row128": "A 128-token row",
    "row512": "A 512-token row",
    "row2048": "A 2,048-token row",
    "row8000": "An 8,000-token row",
    "options77": "77 options",
    "sample": "typed-decisions-sample",
    "questions27": "27 questions on 2,500 tokens",
    "state700": "Three questions on 700 tokens",
    "image": "Three questions on an image",
}

Prompts = Decision2Prompts | StockPrompts | Decision3Prompts

_SAMPLE = "requests/typed-decisions-sample.jsonl"
_FILLER = "The parcel left the depot on time, but the driver found the gate locked and brought it back that evening. "
_QUESTION = {
    "type": "choice",
    "instructions": "What should happen next?",
    "criteria": {"retry": "Deliver it again", "refund": "Pay the customer back", "call": "Ask the customer"},
}
_THREE_QUESTIONS = REQUESTS["damaged-order"]["questions"]
_SUBJECTS = ("parcel", "driver", "depot", "gate", "customer", "invoice", "van", "label", "address", "box", "route")
_TROUBLES = ("late", "missing", "wrong", "damaged", "changed", "refused", "checked")
_TOPICS = [(subject, trouble) for trouble in _TROUBLES for subject in _SUBJECTS]


class UnavailableError(Exception):
    """Says why a workload has to be skipped."""


def requests_of(name: str, prompts: Prompts) -> list[JsonObject]:
    if name == "sample":
        return _sample()
    if name.startswith("row"):
        return [_row_of(int(name.removeprefix("row")), prompts)]
    makers: dict[str, Callable[[], JsonObject]] = {
        "short": lambda: {
            "state": "My parcel is late.",
            "questions": {"a": {"type": "noul", "instructions": "Upset?"}},
        },
        "example": lambda: {"state": REQUESTS["damaged-order"]["state"], "questions": _THREE_QUESTIONS},
        "options77": _many_options,
        "questions27": lambda: _about_state(2500, prompts) | {"questions": _many_questions(27)},
        "state700": lambda: _about_state(700, prompts),
        "image": lambda: _about_image(prompts),
    }
    return [makers[name]()]


def varied_requests() -> list[JsonObject]:
    """Twelve short questions, for measuring how far answers move."""
    states = [REQUESTS["damaged-order"]["state"], _FILLER, "I was charged twice in May.", "Thanks, the lamp is lovely!"]
    return [{"state": state, "questions": _THREE_QUESTIONS} for state in states]


def _sample() -> list[JsonObject]:
    path = checkout.find_data(_SAMPLE)
    if path is None:
        raise UnavailableError(f"DECISOR_DATA names no folder that holds {_SAMPLE}")
    return checkout.read_requests(path)


def _many_options() -> JsonObject:
    options = {f"{subject}_{trouble}": None for subject, trouble in _TOPICS}
    question = {"type": "choice", "instructions": "What is this about?", "criteria": options}
    return {"state": _FILLER, "questions": {"topic": question}}


def _many_questions(count: int) -> JsonObject:
    return {
        f"{subject}_{trouble}": {"type": "noul", "instructions": f"{subject.title()} {trouble}: does the text say so?"}
        for subject, trouble in _TOPICS[:count]
    }


def _about_image(prompts: Prompts) -> JsonObject:
    if not isinstance(prompts, Decision3Prompts):
        raise UnavailableError("this model reads no images")
    photo = image_url("jpeg", 640, 480, seed=0)
    return {"state": "The photo shows the order.", "images": [photo], "questions": _THREE_QUESTIONS}


def _about_state(tokens: int, prompts: Prompts) -> JsonObject:
    """Three questions about a state that has exactly that many tokens, without the prompt around it."""
    state = _state_of(tokens, lambda state: len(prompts.tokenizer.encode(state, add_special_tokens=False)))
    return {"state": state, "questions": _THREE_QUESTIONS}


def _row_of(tokens: int, prompts: Prompts) -> JsonObject:
    """A request with one question whose row has exactly that many tokens."""

    def request(state: str) -> JsonObject:
        return {"state": state, "questions": {"next": _QUESTION}}

    return request(_state_of(tokens, lambda state: prompts.encode(request(state)).input_tokens))


def _state_of(tokens: int, count_tokens: Callable[[str], int]) -> str:
    text = _FILLER * (tokens // len(_FILLER.split()) + 1)
    # One more character can also merge two tokens, so the search only comes close.
    close = bisect.bisect_left(range(len(text)), tokens, key=lambda characters: count_tokens(text[:characters]))
    for characters in sorted(range(max(close - 40, 0), close + 40), key=lambda count: abs(count - close)):
        if count_tokens(text[:characters]) == tokens:
            return text[:characters]
    raise UnavailableError(f"found no state that makes exactly {tokens} tokens with this tokenizer")
