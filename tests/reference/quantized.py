"""The packages that `decisor quantize` is asked for, by the test of them and by the script that records its answers."""

import hashlib
import json
from pathlib import Path

from .json_files import JsonObject, read_json

TESTS = Path(__file__).resolve().parents[1]
RECORDED = TESTS / "conformance" / "quantized_packages.expected.json"
METHODS = ["awq", "rtn"]
SOURCES = [
    *sorted(path for path in (TESTS / "models").iterdir() if path.is_dir()),
    *(TESTS / "models3" / name for name in ("d3-noncausal", "d3-bidir", "stock-vision")),
]


def quantize_arguments(source: Path, method: str, target: Path) -> list[str]:
    """With the plain kernels, since AWQ's choices follow the last bits of its sums."""
    return ["quantize", str(source), "-o", str(target), "--method", method, "--isa", "scalar"]


def requests_for(source: Path) -> list[JsonObject]:
    requests = [read_json(TESTS / "models" / "requests.json")["damaged-order"]]
    if source.parent.name == "models3":
        pictured = read_json(source.parent / "requests.json").values()
        requests.append(next(request for request in pictured if request.get("images")))
    return requests


def folder_digest(folder: Path) -> str:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()
