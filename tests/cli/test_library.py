"""libdecisor as another project meets it."""

import json
import re
import shlex
import subprocess

from helpers import ATTENTION, ORDER, ask, build_setting
from support import BUILD, ROOT

CLIENT = """
#include <decisor.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **words)
{
    decisor_model *model = NULL;
    const char *json = words[count - 1];
    decisor_request request = {.size = sizeof request, .json = json, .json_bytes = strlen(json)};
    char *response = NULL;
    if (decisor_open(words[1], NULL, &model, NULL) || decisor_ask(model, &request, &response, NULL))
        return 1;
    puts(response);
    decisor_free(response);
    decisor_close(model);
    return 0;
}
"""


def output_of(*command, env=None):
    return subprocess.check_output(command, env=env, text=True)


def test_it_exports_what_the_header_declares_and_no_more():
    declared = re.findall(r"^DECISOR_API [^(]*?(\w+)\(", (ROOT / "include" / "decisor.h").read_text(), re.MULTILINE)
    exported = [
        line.split()[-1] for line in output_of("nm", "-D", "--defined-only", BUILD / "libdecisor.so").splitlines()
    ]
    assert sorted(exported) == sorted(declared) != []


def test_a_program_builds_against_the_installed_files(decisor, environment, tmp_path):
    prefix = tmp_path / "prefix"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    assert output_of(prefix / "bin" / "decisor", "--version") == decisor("--version").stdout
    (description,) = prefix.rglob("decisor.pc")
    libraries = description.parents[1]
    assert (libraries / "libdecisor.so.0").exists() and (libraries / "cmake/decisor/decisor-config.cmake").exists()

    env = environment | {"PKG_CONFIG_PATH": str(description.parent), "LD_LIBRARY_PATH": str(libraries)}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "decisor", env=env))
    flags += [*shlex.split(build_setting("CMAKE_C_FLAGS")), "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    (tmp_path / "client.c").write_text(CLIENT)
    output_of(build_setting("CMAKE_C_COMPILER"), tmp_path / "client.c", "-o", tmp_path / "client", *flags)
    response = output_of(tmp_path / "client", ATTENTION, json.dumps(ORDER), env=env)
    assert json.loads(response) == ask(decisor, ATTENTION, ORDER)
