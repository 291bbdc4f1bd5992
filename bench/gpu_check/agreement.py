"""Holds a device's answers to the CPU's at f32."""

import random
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from library import Model, Pixels
from probabilities import Probabilities, largest_difference, probabilities_of

Case = tuple[dict[str, Any], Pixels | None]

_WORDS = ("the", "order", "was", "late", "and", "box", "lamp", "refund", "broken", "today")
_QUESTIONS = {
    "route": {
        "type": "choice",
        "instructions": "Which team?",
        "criteria": dict.fromkeys(["returns", "billing", "sales"]),
    },
    "late": {"type": "noul", "instructions": "Was it late?"},
    "urgency": {"type": "score", "instructions": "How urgent?", "criteria": ["Routine", "Soon", "Today"]},
}


def cases(*, with_media: bool) -> Iterator[Case]:
    """The second state goes on from the first, so that a saved prefix is used."""
    generator = random.Random(0)
    first = " ".join(generator.choices(_WORDS, k=40))
    for state in (first, f"{first} {' '.join(generator.choices(_WORDS, k=20))}", "The box came open."):
        yield {"state": state, "questions": _QUESTIONS}, None
    for frames in (1, 4) if with_media else ():
        pixels = Pixels(generator.randbytes(frames * 3 * 64 * 96), 96, 64)
        yield {"state": "What came", "questions": {"route": _QUESTIONS["route"]}}, pixels


def answers(model: Model, asked: list[Case]) -> list[Probabilities]:
    """The first case alone, and then the others at once, so that they share a pass."""
    with ThreadPoolExecutor(len(asked)) as pool:
        responses = [model.ask(*asked[0]), *pool.map(lambda case: model.ask(*case), asked[1:])]
    return [probabilities_of(answer) for response in responses for answer in response["answers"].values()]


def changes(wanted: list[Probabilities], found: list[Probabilities]) -> tuple[float, float]:
    """The mean and the largest of the questions' largest changes in a probability."""
    each = [largest_difference(*pair) for pair in zip(wanted, found, strict=True)]
    return statistics.mean(each), max(each)
