"""decisor.ray on a local cluster, which runs in a network namespace that has loopback alone."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from data_sets import lines, numbered_rows, parsed_lines, questions_file, saved
from support import MODELS, REQUESTS

MODEL = MODELS / "decision2-qwen3"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_a_worker_that_dies_loses_no_row(decisor, environment, package_path, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode != 0:
        pytest.skip("no network namespace can be made here, and Ray would ask cloud metadata addresses without one")
    rows = saved(tmp_path, "in.jsonl", lines([*numbered_rows(197), REQUESTS["structured-state"], {"no": "state"}, []]))
    wanted = parsed_lines(decisor("batch", rows, "-m", MODEL, "--questions", questions_file(tmp_path), status=1).stdout)
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, since it holds sockets
        saved(Path(home), "ray_bootstrap_config.yaml", "{}")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        command = [*ISOLATED, sys.executable, Path(__file__).with_name("ray_job.py"), tmp_path, MODEL]
        subprocess.run(command, env=environment | settings | {"PYTHONPATH": str(package_path)}, check=True, timeout=400)

    found = sorted(json.loads((tmp_path / "out.json").read_text()), key=lambda row: row["number"])
    assert [json.loads(row["answers"] or "null") for row in found] == [row.get("answers") for row in wanted]
    assert [bool(row["error"]) for row in found] == ["error" in row for row in wanted]
    assert (tmp_path / "killed").exists()
    threads = [path.read_text() for path in tmp_path.glob("worker-*")]
    assert set(threads) == {"2"} and 2 <= len(threads) <= 3  # the dead one may be replaced in time
