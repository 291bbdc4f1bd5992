"""libdecisor as another project meets it."""

import json
import os
import re
import shlex
import subprocess

import pytest
from helpers import ATTENTION, ask, build_setting
from support import BUILD, ROOT


def output_of(*command, env=None):
    return subprocess.check_output(command, env=env, text=True)


def exported():
    listing = output_of("nm", "-D", "--defined-only", BUILD / "libdecisor.so")
    return sorted(line.split()[-1] for line in listing.splitlines())


def test_it_exports_what_the_header_declares_and_no_more():
    declared = re.findall(r"^DECISOR_API [^(]*?(\w+)\(", (ROOT / "include" / "decisor.h").read_text(), re.MULTILINE)
    assert exported() == sorted(declared) != []


def test_no_released_symbol_disappears():
    released = (ROOT / "tests" / "stored" / "exported-symbols.txt").read_text().split()
    assert set(released) - set(exported()) == set(), "programs call these, so they must stay"
    assert set(exported()) - set(released) == set(), "add these to the list"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place, then moved to another."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


def build_by_pkg_config(prefix, example, folder):
    (description,) = prefix.rglob("decisor.pc")
    env = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "decisor", env=env))
    flags += [*shlex.split(build_setting("CMAKE_C_FLAGS")), "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    flags.append(f"-Wl,-rpath,{description.parents[1]}")
    output_of(build_setting("CMAKE_C_COMPILER"), example / "ask.c", "-o", folder / "ask", *flags)


def build_by_cmake(prefix, example, folder):
    settings = [f"-D{name}={build_setting(name)}" for name in ("CMAKE_C_COMPILER", "CMAKE_C_FLAGS")]
    output_of("cmake", "-S", example, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *settings)
    output_of("cmake", "--build", folder)


@pytest.mark.parametrize("build", [build_by_pkg_config, build_by_cmake])
def test_the_example_builds_against_the_installed_files(decisor, environment, prefix, tmp_path, build):
    build(prefix, prefix / "share/doc/decisor/examples/c", tmp_path)
    question = {"type": "noul", "instructions": "Is the item damaged?"}
    wanted = ask(decisor, ATTENTION, {"state": "The lamp came broken.", "questions": {"damaged": question}})
    assert json.loads(output_of(tmp_path / "ask", ATTENTION, env=environment)) == wanted
