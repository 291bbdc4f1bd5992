"""The shape of a response. They are plain dicts."""

from typing import Any, Literal, TypedDict


class NoulAnswer(TypedDict):
    type: Literal["noul"]
    noul: float


class ChoiceAnswer(TypedDict):
    type: Literal["choice"]
    choice: str
    probabilities: dict[str, float]
    confidence: float


class ScoreAnswer(TypedDict):
    type: Literal["score"]
    score: float
    probabilities: dict[str, float]
    confidence: float
    legend: dict[str, Any]


Answer = NoulAnswer | ChoiceAnswer | ScoreAnswer


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int


class _Extras(TypedDict, total=False):
    meta: dict[str, Any]
    x_uncalibrated: bool


class Response(_Extras):
    model: str
    answers: dict[str, Answer]
    usage: Usage
