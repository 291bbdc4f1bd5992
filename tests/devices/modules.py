"""The modules that scripts/test_ggml.sh builds."""

import os

import pytest
from support import ROOT

GGML = ROOT / "build" / "ggml"


def module_settings(kind):
    folder = GGML / kind / "module"
    if not (folder / "libdecisor-ggml.so").exists():
        assert kind not in os.environ.get("REQUIRE_GGML", "").split()
        pytest.skip(f"`scripts/test_ggml.sh {kind}` has not been run")
    return {"LD_LIBRARY_PATH": str(folder)}
