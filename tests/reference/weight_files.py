"""Reads and writes safetensors files with the standard library, holding one tensor in memory at a time."""

import json
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .json_files import JsonObject

ELEMENT_BYTES = {"F32": 4, "BF16": 2, "F16": 2, "I32": 4, "U32": 4, "I64": 8}


@dataclass(frozen=True)
class StoredTensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    data: Callable[[], bytes]

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.dtype]


def read_header(path: Path) -> JsonObject:
    """Each tensor's name and entry. Raises ValueError or TypeError when the file has no readable header."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > path.stat().st_size:
            raise ValueError(f"{path}: the header is longer than the file")
        header: JsonObject = dict(json.loads(file.read(length)))
    header.pop("__metadata__", None)
    return header


def write_weights(path: Path, tensors: Sequence[StoredTensor], *, aligned: bool = True) -> None:
    """Without `aligned`, the data starts at an odd offset, which the format allows."""
    header: JsonObject = {"__metadata__": {"format": "pt"}}
    ordered = sorted(tensors, key=lambda tensor: (-ELEMENT_BYTES[tensor.dtype], tensor.name))
    offset = 0
    for tensor in ordered:
        offsets = [offset, offset + tensor.size_bytes]
        header[tensor.name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
        offset += tensor.size_bytes

    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8 + (0 if aligned else 1))
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for tensor in ordered:
            file.write(tensor.data())
