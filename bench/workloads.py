"""The requests that speed.py times."""

import bisect
from dataclasses import dataclass

import checkout
from reference.json_files import JsonObject
from reference.prompts import Decision2Prompts, StockPrompts

NAMES = ["row512", "sample", "row8192"]

_SAMPLE = "requests/typed-decisions-sample.jsonl"
_FILLER = "The parcel left the depot on time, but the driver found the gate locked and brought it back that evening. "
_QUESTION = {
    "type": "choice",
    "instructions": "What should happen next?",
    "criteria": {"retry": "Deliver it again", "refund": "Pay the customer back", "call": "Ask the customer"},
}


@dataclass(frozen=True)
class Workload:
    name: str
    requests: list[JsonObject]
    input_tokens: int
    has_peer: bool  # the longest row is there for Decisor's memory alone


class UnavailableError(Exception):
    """Says why a workload has to be skipped."""


def make_workload(name: str, prompts: Decision2Prompts | StockPrompts, sample_size: int | None) -> Workload:
    requests = _sample(sample_size) if name == "sample" else [_row_of(int(name.removeprefix("row")), prompts)]
    input_tokens = sum(prompts.encode(request).input_tokens for request in requests)
    return Workload(name, requests, input_tokens, has_peer=name != "row8192")


def _sample(size: int | None) -> list[JsonObject]:
    path = checkout.find_data(_SAMPLE)
    if path is None:
        raise UnavailableError(f"DECISOR_DATA names no folder that holds {_SAMPLE}")
    requests = checkout.read_requests(path)
    count = min(size or len(requests), len(requests))
    return [requests[index * len(requests) // count] for index in range(count)]


def _row_of(tokens: int, prompts: Decision2Prompts | StockPrompts) -> JsonObject:
    """A request with one question whose row has exactly that many tokens."""
    text = _FILLER * (tokens // len(_FILLER.split()) + 1)

    def request(characters: int) -> JsonObject:
        return {"state": text[:characters], "questions": {"next": _QUESTION}}

    def length(characters: int) -> int:
        return prompts.encode(request(characters)).input_tokens

    # One more character can also merge two tokens, so the search only comes close.
    close = bisect.bisect_left(range(len(text)), tokens, key=length)
    for characters in sorted(range(max(close - 40, 0), close + 40), key=lambda count: abs(count - close)):
        if length(characters) == tokens:
            return request(characters)
    raise UnavailableError(f"found no state that makes a row of exactly {tokens} tokens with this tokenizer")
