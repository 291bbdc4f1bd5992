"""Reads the probabilities of an answer, and compares them."""

from typing import Any

Probabilities = dict[str, float]


def probabilities_of(answer: dict[str, Any]) -> Probabilities:
    if answer["type"] == "noul":
        return {"false": 1 - answer["noul"], "true": answer["noul"]}
    return dict(answer["probabilities"])


def largest_difference(expected: Probabilities, actual: Probabilities) -> float:
    return max(abs(actual[key] - value) for key, value in expected.items())
