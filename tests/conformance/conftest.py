import subprocess
import sys
import zipfile

import pytest
from browsers import open_browser
from support import ROOT


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)
    (path,) = folder.glob("decisor-*.whl")
    return path


@pytest.fixture(scope="session")
def package_path(wheel):
    """A folder from which the wheel's package can be imported beside the tests' own."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(wheel.parent / "unpacked")
    return wheel.parent / "unpacked"
