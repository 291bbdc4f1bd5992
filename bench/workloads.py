"""The requests that speed.py times."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass

import checkout
from reference.decision3 import Decision3Prompts
from reference.json_files import JsonObject
from reference.prompts import Decision2Prompts, StockPrompts
from reference.sample_media import image_url
from reference.sample_requests import REQUESTS

TEXT_DEFAULTS = ["row512", "sample", "row8192"]
TOWER_DEFAULTS = ["state700", "image"]
NAMES = TEXT_DEFAULTS + TOWER_DEFAULTS

Prompts = Decision2Prompts | StockPrompts | Decision3Prompts

_SAMPLE = "requests/typed-decisions-sample.jsonl"
_FILLER = "The parcel left the depot on time, but the driver found the gate locked and brought it back that evening. "
_QUESTION = {
    "type": "choice",
    "instructions": "What should happen next?",
    "criteria": {"retry": "Deliver it again", "refund": "Pay the customer back", "call": "Ask the customer"},
}
_THREE_QUESTIONS = REQUESTS["damaged-order"]["questions"]


@dataclass(frozen=True)
class Workload:
    name: str
    requests: list[JsonObject]
    input_tokens: int
    has_peer: bool  # the longest row is there for Decisor's memory alone


class UnavailableError(Exception):
    """Says why a workload has to be skipped."""


def make_workload(name: str, prompts: Prompts, sample_size: int | None) -> Workload:
    if name == "sample":
        requests = _sample(sample_size)
    elif name == "image":
        requests = [_about_image(prompts)]
    elif name.startswith("state"):
        requests = [_about_state(int(name.removeprefix("state")), prompts)]
    else:
        requests = [_row_of(int(name.removeprefix("row")), prompts)]
    input_tokens = sum(prompts.encode(request).input_tokens for request in requests)
    return Workload(name, requests, input_tokens, has_peer=name != "row8192")


def _sample(size: int | None) -> list[JsonObject]:
    path = checkout.find_data(_SAMPLE)
    if path is None:
        raise UnavailableError(f"DECISOR_DATA names no folder that holds {_SAMPLE}")
    requests = checkout.read_requests(path)
    count = min(size or len(requests), len(requests))
    return [requests[index * len(requests) // count] for index in range(count)]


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
