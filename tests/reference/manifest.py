"""Seals a Decision 2.0 or 3.0 package: writes MODEL_MANIFEST.json for the files as they are now.

It needs only the standard library, so a test can alter a copy of a package and seal it again to get past the hashes.
"""

import hashlib
import json
import math
from pathlib import Path

from .json_files import JsonObject, canonical, read_json, write_json
from .weight_files import read_header

MANIFEST = "MODEL_MANIFEST.json"
SCORE_BIAS = "score_bias.json"
HEAD = "decision_head.safetensors"
READOUT = "readout.safetensors"
DECISION3_SCHEMA = "d3-package-manifest/1"

_IDENTITY_FILES = {
    "added_tokens.json",
    "chat_template.jinja",
    "decision_config.json",
    HEAD,
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
}
_WEIGHT_FOLDERS = ("backbone/", "adapter/")
_IDENTITY_ENDINGS = (".json", ".safetensors", ".bin", ".model", ".txt")
_DECISION3_IDENTITY_FILES = {"chat_template.jinja", "tokenizer.json", "tokenizer_config.json"}
_DECISION3_IDENTITY_FIELDS = {
    "attention_mode",
    "base_model",
    "codes",
    "format_id",
    "format_version",
    "max_length",
    "pooling",
    "prompt",
    "prompt_layout",
    "readout_dtype",
    "revision",
    "temperature",
    "temperature_by_questions",
    "token_ids",
}


def seal(folder: Path) -> None:
    if (folder / READOUT).exists():
        seal_decision3(folder, read_json(folder / MANIFEST)["model_name"])
    else:
        _seal_decision2(folder)


def decision3_identity(decision_config: JsonObject, hashes: dict[str, str]) -> JsonObject:
    """The manifest's `identity`, from the digests of the package's files."""
    decision = {name: value for name, value in decision_config.items() if name in _DECISION3_IDENTITY_FIELDS}
    files = {
        name: digest
        for name, digest in hashes.items()
        if name in _DECISION3_IDENTITY_FILES or name.endswith(".safetensors")
    }
    text = json.dumps({"decision": decision, "files": files}, sort_keys=True, separators=(",", ":"))
    return {"model_sha256": hashlib.sha256(text.encode()).hexdigest(), "files_sha256": files, "decision": decision}


def seal_decision3(folder: Path, model_name: str) -> None:
    decision = read_json(folder / "decision_config.json")
    paths = sorted(path for path in folder.iterdir() if path.is_file() and path.name != MANIFEST)
    hashes = {path.name: hash_file(path) for path in paths}
    counts = {"text": 0, "vision": 0, "readout": _count_elements(folder / READOUT)}
    for shard in folder.glob("model*.safetensors"):
        for name, entry in read_header(shard).items():
            counts["vision" if "visual." in name else "text"] += count_parameters(name, entry)
    manifest = {
        "schema": DECISION3_SCHEMA,
        "model_name": model_name,
        "repo_id": f"decisor/{model_name}",
        "format_id": decision.get("format_id"),
        "prompt": decision.get("prompt"),
        "attention_mode": decision.get("attention_mode", "causal"),
        "max_input_tokens": decision.get("max_length"),
        "files_sha256": hashes,
        "files_bytes": {path.name: path.stat().st_size for path in paths},
        "identity": decision3_identity(decision, hashes),
        "parameters": counts | {"loaded": sum(counts.values())},
    }
    write_json(folder / MANIFEST, manifest)


def _seal_decision2(folder: Path) -> None:
    """Takes the name, row limit and calibration file from config.json, and stamps the identity where it is quoted."""
    pointer = read_json(folder / "config.json")
    paths = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    names = sorted(name for name in paths if name != MANIFEST)
    fingerprint = {name: hash_file(folder / name) for name in names if _is_part_of_identity(name)}
    base = _describe_base(folder, pointer) if "adapter" in pointer else None
    inputs = fingerprint
    if base:
        inputs = {f"checkpoint/{name}": digest for name, digest in fingerprint.items()}
        inputs |= {f"source/{name}": digest for name, digest in base["files_sha256"].items()}
    identity = hashlib.sha256(canonical(inputs).encode()).hexdigest()

    calibration = (pointer.get("calibration") or {}).get("temperature_file")
    for name in names:
        if name in (SCORE_BIAS, calibration):
            write_json(folder / name, read_json(folder / name) | {"model_sha256": identity})
    hashes = {name: fingerprint.get(name) or hash_file(folder / name) for name in names}

    manifest = {
        "schema": "dev2-package-manifest/1",
        "package_schema": "dev2-package/1",
        "profile": "qwen-adapter" if base else "qwen-full",
        "model_name": pointer["model_name"],
        "max_input_tokens": pointer["max_input_tokens"],
        "base": base,
        "calibration": {"file": calibration} if calibration else None,
        "files_sha256": hashes,
        "identity": {"model_sha256": identity, "fingerprint_files": inputs},
        "parameters": _describe_parameters(folder, names, is_adapter=base is not None),
    }
    if SCORE_BIAS in hashes:
        offsets = read_json(folder / SCORE_BIAS).get("offsets")
        manifest["score_bias"] = {"file": SCORE_BIAS, "sha256": hashes[SCORE_BIAS], "offsets": offsets}
    write_json(folder / MANIFEST, manifest)


def count_parameters(name: str, entry: JsonObject) -> int:
    """The weights that a stored tensor stands for: several for an element of packed levels, and none for a scale."""
    if name.endswith(("_scale", ".weight_zero_point", ".weight_shape")):
        return 0
    elements: int = math.prod(entry["shape"])
    return elements * ({"I32": 8, "U8": 2}.get(entry["dtype"], 1) if name.endswith(".weight_packed") else 1)


def hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _is_part_of_identity(name: str) -> bool:
    return name in _IDENTITY_FILES or (name.startswith(_WEIGHT_FOLDERS) and name.endswith(_IDENTITY_ENDINGS))


def _describe_base(folder: Path, pointer: JsonObject) -> JsonObject:
    files = read_json(folder / "decision_config.json")["lora"]["source_fingerprint"]["files_sha256"]
    named = pointer["backbone"]
    return {"repo_id": named["repository"], "revision": named["revision"], "files_sha256": files}


def _describe_parameters(folder: Path, names: list[str], *, is_adapter: bool) -> JsonObject:
    """An adapter's base is not at hand, so its share of `loaded` is taken from decision_config.json."""
    in_base = read_json(folder / "decision_config.json")["text_parameter_count"] if is_adapter else 0
    weights = [name for name in names if name.startswith(_WEIGHT_FOLDERS) and name.endswith(".safetensors")]
    groups = {
        "adapter" if is_adapter else "backbone": weights,
        "head": [HEAD],
        "residual": [],
    }
    counts = {group: sum(_count_elements(folder / name) for name in files) for group, files in groups.items()}
    return {"packaged_files": groups, "packaged": counts, "loaded": in_base + sum(counts.values())}


def _count_elements(path: Path) -> int:
    """A file that a test has removed or ruined counts as empty, so that the package can still be sealed."""
    try:
        return sum(count_parameters(name, entry) for name, entry in read_header(path).items())
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return 0
