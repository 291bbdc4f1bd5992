"""The modules that scripts/test_ggml.sh builds, and comparing a device's answers with the references."""

import os

import pytest
from support import (
    FORMAT_NAMES,
    FORMATS,
    MODEL3_NAMES,
    MODEL_NAMES,
    MODELS,
    MODELS3,
    REQUESTS,
    REQUESTS3,
    ROOT,
    expected,
    probabilities,
)

GGML = ROOT / "build" / "ggml"
PACKAGES = {
    name: folder / name
    for folder, names in ((MODELS, MODEL_NAMES), (MODELS3, MODEL3_NAMES), (FORMATS, FORMAT_NAMES))
    for name in names
}


def module_settings(kind):
    folder = GGML / kind / "module"
    if not (folder / "libdecisor-ggml.so").exists():
        assert kind not in os.environ.get("REQUIRE_GGML", "").split()
        pytest.skip(f"`scripts/test_ggml.sh {kind}` has not been run")
    return {"LD_LIBRARY_PATH": str(folder)}


def cases(package):
    """By name, each request that the package has a reference for, with each question's probabilities."""
    requests = REQUESTS3 if package.parent == MODELS3 else REQUESTS
    found = {}
    for name, wanted in expected(package.name, package.parent).items():
        if package.parent != FORMATS:
            wanted = {question: row["probabilities"] for question, row in wanted["questions"].items()}
        found[name] = requests[name], wanted
    return found


def gaps(response, wanted):
    """Each question's largest difference in a probability."""
    assert list(response["answers"]) == list(wanted)
    return [
        max(abs(probabilities(response["answers"][question])[key] - value) for key, value in row.items())
        for question, row in wanted.items()
    ]
