"""A stage for Ray Data's `map_batches`."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy
import ray

from ._errors import ArgumentError, DecisorError, RequestError
from ._model import load

__all__ = ["SystemOne"]


class SystemOne:
    """Adds the columns `answers`, which is JSON text, and `error`; in each row one of them is empty.

    A row's request is the text in `state_column` with `questions`; or, with `request_column`, a line as `decisor batch`
    takes it. Ray would reorder the members of nested values, and fill in missing ones, so only text is accepted.
    `options` go to `decisor.load()`. The threads are the CPUs that Ray gave the worker.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        questions: Mapping[str, Any] | None = None,
        *,
        state_column: str = "state",
        request_column: str | None = None,
        **options: Any,
    ) -> None:
        if questions is None and request_column is None:
            raise ArgumentError("give questions, or a request_column whose rows hold their own")
        self._questions = questions
        self._column = request_column or state_column
        self._holds_requests = request_column is not None
        options = {"threads": _assigned_cpus(), "cache_mb": 0, **options}
        self._model = load(model, **options)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if self._column not in batch:
            raise ArgumentError(f"there is no column {self._column!r}; the columns are {list(batch)}")
        if taken := [name for name in ("answers", "error") if name in batch]:
            raise ArgumentError(f"there is a column {taken[0]!r} already; rename it first")
        requests = [self._request(cell) for cell in batch[self._column]]
        responses = self._model.stream((r for r in requests if not isinstance(r, DecisorError)), return_errors=True)
        outcomes = [request if isinstance(request, DecisorError) else next(responses) for request in requests]
        answers = [
            "" if isinstance(o, DecisorError) else json.dumps(o["answers"], ensure_ascii=False) for o in outcomes
        ]
        errors = [str(outcome) if isinstance(outcome, DecisorError) else "" for outcome in outcomes]
        return {**batch, "answers": numpy.array(answers, dtype=object), "error": numpy.array(errors, dtype=object)}

    def _request(self, cell: Any) -> dict[str, Any] | DecisorError:
        if not isinstance(cell, str):
            return RequestError(f"{self._column} must be text, not {type(cell).__name__}")
        try:
            request = json.loads(cell) if self._holds_requests else {"state": cell}
        except ValueError as error:
            return RequestError(f"invalid JSON: {error}")
        if not isinstance(request, dict):
            return RequestError("a row must be a JSON object")
        for field in ("images", "files", "videos"):  # data is not trusted to name this machine's files, or other hosts
            sources = request.get(field)
            if isinstance(sources, list) and not all(str(source)[:5].lower() == "data:" for source in sources):
                return RequestError(f"{field} must be data URLs")
        return request | {"questions": request.get("questions") or self._questions}


def _assigned_cpus() -> int:
    context: Any = ray.get_runtime_context() if ray.is_initialized() else None
    if context is None or context.get_actor_id() is None:
        return 1
    return max(int(context.get_assigned_resources().get("CPU", 1)), 1)
