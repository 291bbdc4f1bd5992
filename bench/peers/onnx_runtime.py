"""Runs the graphs of onnx_graph.py, a row at a time."""

from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from reference.prompts import Row

from .weights import Floats, Weights


def open_session(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would slow the next contender
    return onnxruntime.InferenceSession(path, options)


class OnnxRuntime:
    def __init__(self, weights: Weights, path: Path, threads: int) -> None:
        self._weights = weights
        self._session = open_session(path, threads)

    def __call__(self, rows: list[Row]) -> list[Floats]:
        return [self._session.run(None, self._inputs(row))[0][0] for row in rows]

    def _inputs(self, row: Row) -> dict[str, Any]:
        return {
            "embeddings": self._weights.embed(row.ids)[None],
            "read_at": numpy.array(row.read_at),
            "last": numpy.array([len(row.ids) - 1], numpy.int32),
            "length": numpy.array(len(row.ids), numpy.int32),
        }
