"""JSON as packages store it and as prompts show it."""

import json
from pathlib import Path
from typing import Any

JsonObject = dict[str, Any]


def canonical(value: Any) -> str:
    """Sorted keys, no spaces, literal UTF-8: the form of Decision 2.0 prompts and of a package's identity."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"), allow_nan=False)


def read_json(path: Path) -> JsonObject:
    value: JsonObject = json.loads(path.read_text(encoding="utf-8"))
    return value


def write_json(path: Path, value: JsonObject) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
