"""The module as an optional package."""

import json
import shutil
import subprocess

from modules import module_settings
from support import PROGRAM, ROOT


def test_the_program_finds_the_packaged_module(environment, tmp_path):
    build = module_settings("cpu")["LD_LIBRARY_PATH"]
    subprocess.run(["scripts/package.sh", build, "ggml"], cwd=ROOT, check=True)
    deb = max((ROOT / "build" / "packages").glob("decisor-ggml_*.deb"), key=lambda path: path.stat().st_mtime)
    assert subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"]).startswith(b"decisor (= ")
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path], check=True)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["libdecisor-ggml.so"]

    (tmp_path / "usr/bin").mkdir()
    program = shutil.copy(PROGRAM, tmp_path / "usr/bin")
    listed = json.loads(subprocess.check_output([program, "list", "--devices", "--json"], env=environment))
    assert [device["name"] for device in listed["devices"]] == ["cpu", "ggml-cpu"]
