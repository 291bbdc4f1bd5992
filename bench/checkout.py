"""Where the benchmarks find things. Importing this module also makes the package `reference` importable."""

import json
import os
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"

sys.path.insert(0, str(ROOT / "tests"))


def find_data(name: str) -> Path | None:
    """A file or folder of the optional data, which lies in the folder that DECISOR_DATA names."""
    folder = os.environ.get("DECISOR_DATA")
    return Path(folder, name) if folder and Path(folder, name).exists() else None


def read_requests(path: Path) -> list[dict[str, Any]]:
    """The request bodies of a JSON Lines file, without their ids and labels."""
    with path.open(encoding="utf-8") as file:
        lines = [json.loads(line) for line in file if line.strip()]
    return [{"state": line["state"], "questions": line["questions"]} for line in lines]
