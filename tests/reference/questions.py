"""Brings the questions of a valid request to one spelling. Refusing invalid ones is left to the engine."""

from dataclasses import dataclass
from typing import Any

from .json_files import JsonObject

DEFAULT_INSTRUCTIONS = "Choose the best matching option."


@dataclass(frozen=True)
class Question:
    type: str
    instructions: Any
    # Key to description, in the caller's order. A noul holds only the sides that were given.
    options: JsonObject

    @property
    def needs_model(self) -> bool:
        return self.type == "noul" or len(self.options) > 1


def read_questions(request: JsonObject) -> dict[str, Question]:
    return {name: _read_question(body) for name, body in request["questions"].items()}


def _read_question(body: JsonObject) -> Question:
    kind = "noul" if body["type"] == "yes_no" else body["type"]
    instructions = body.get("instructions")
    if instructions in (None, ""):
        instructions = DEFAULT_INSTRUCTIONS

    if kind == "score":
        options = {str(index): level for index, level in enumerate(body.get("criteria") or body["levels"])}
    elif body.get("choices"):
        options = {choice["key"]: choice.get("description") for choice in body["choices"]}
    else:
        options = body.get("criteria") or {}
    if kind == "noul":
        options = {side: description for side, description in options.items() if description is not None}
    return Question(kind, instructions, options)
