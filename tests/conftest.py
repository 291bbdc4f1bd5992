"""Fixtures for the tests that drive the built program from outside."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import PROGRAM


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """Keeps the program off the network, and out of the user's caches and settings."""
    home = tmp_path_factory.mktemp("home")
    ours = ("DECISOR_", "HF_", "TRANSFORMERS_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(home / "huggingface"),
        "HF_HUB_CACHE": str(home / "huggingface" / "hub"),
        "DECISOR_CACHE": str(home / "decisor"),
    }


@pytest.fixture(scope="session")
def decisor(environment):
    """Runs the program, and checks its exit status unless that is None."""

    def run(*arguments, stdin=None, env=None, status=0, preexec_fn=None):
        result = subprocess.run(
            [PROGRAM, *map(str, arguments)],
            input=stdin or "",
            env=environment | (env or {}),
            preexec_fn=preexec_fn,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert status is None or result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def users_models(decisor):
    """The models in the user's own Hugging Face cache, by short name or else by repository."""
    real_cache = {key: os.environ.get(key, "") for key in ("HF_HOME", "HF_HUB_CACHE")}
    listed = json.loads(decisor("list", "--json", env=real_cache).stdout)["models"]
    return {entry["name"] or entry["repository"]: entry for entry in listed if entry["downloaded"]}


@pytest.fixture(scope="session")
def data():
    """The folder of public requests and recorded answers, which is not part of the repository."""
    folder = os.environ.get("DECISOR_DATA")
    if not folder:
        pytest.skip("DECISOR_DATA is not set")
    return Path(folder)
