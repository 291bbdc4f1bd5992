"""What `make package` writes, unpacked away from the checkout: the program, its man page and its completions."""

import json
import os
import platform
import re
import subprocess

import pytest
from support import MODELS, ROOT
from tiny_packages import cases, gaps

MODEL = MODELS / "decision2-qwen3"
ARCHITECTURE = "arm64" if platform.machine() == "aarch64" else "amd64"


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def packages():
    output_of("scripts/package.sh", "build", "main", cwd=ROOT)
    version = output_of(ROOT / "build" / "decisor", "--version").split()[-1]
    folder = ROOT / "build" / "packages"
    return folder / f"decisor_{version}_{ARCHITECTURE}.deb", folder / f"decisor-{version}-linux-{ARCHITECTURE}.tar.gz"


@pytest.fixture(scope="module")
def prefixes(packages, tmp_path_factory):
    deb, tarball = (tmp_path_factory.mktemp(name) for name in ("deb", "tarball"))
    output_of("dpkg-deb", "--extract", packages[0], deb)
    output_of("tar", "-xf", packages[1], "-C", tarball, "--strip-components=1")
    return {"deb": deb / "usr", "tarball": tarball}


@pytest.fixture(scope="module")
def help_options(decisor):
    """By command, the options that its --help lists."""
    commands = re.findall(r"^  ([a-z]+)  ", decisor("--help").stdout, re.MULTILINE)
    assert {"ask", "serve", "batch", "bench"} <= set(commands)
    pattern = re.compile(r"^ +(?:-\w, )?(--[a-z-]+)", re.MULTILINE)
    return {name: set(pattern.findall(decisor(name, "--help").stdout.split("Example")[0])) for name in commands}


@pytest.mark.parametrize("kind", ["deb", "tarball"])
def test_the_program_answers_the_example(prefixes, environment, tmp_path, kind):
    example = prefixes[kind] / "share/doc/decisor/examples/damaged-order.json"
    command = [prefixes[kind] / "bin/decisor", "ask", "-m", MODEL, "--precision", "f32", "--request", example]
    response = json.loads(output_of(*command, cwd=tmp_path, env=environment))
    assert max(gaps(response, cases(MODEL)["damaged-order"][1])) <= 1e-4
    for binary in (command[0], *prefixes[kind].rglob("libdecisor.so")):
        assert str(ROOT) not in output_of("readelf", "--dynamic", binary)


def test_the_deb_asks_for_every_library_that_it_links_or_loads(packages, prefixes):
    fields = output_of("dpkg-deb", "--field", packages[0], "Depends", "Recommends")
    names = [f"{name}:{ARCHITECTURE}" for name in re.findall(r"\bz?lib[\w.+-]+", fields)]
    provided = {os.path.basename(path) for path in output_of("dpkg", "--listfiles", *names).split()}
    strings = output_of("strings", prefixes["deb"] / "bin/decisor")
    needed = set(re.findall(r"\blib[a-z0-9]+\.so\.\d+", strings))
    assert {"libcurl.so.4", "libmicrohttpd.so.12"} <= needed and any("avcodec" in name for name in needed)
    assert needed - provided == set()


def test_the_man_page_has_every_option(prefixes, help_options):
    (page,) = prefixes["deb"].rglob("decisor.1*")
    shown = subprocess.run(["man", "--warnings", "--local-file", page], capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    for command, options in help_options.items():
        assert f"decisor {command} " in shown.stdout
        assert options <= set(re.findall(r"--[a-z-]+", shown.stdout))


def complete_in_bash(share, line):
    script = """
        source "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _decisor; printf '%s\\n' "${COMPREPLY[@]}"
    """
    return output_of("bash", "-c", script, "-", share / "bash-completion/completions/decisor", *line.split(" "))


def complete_in_fish(share, line):
    script = "source $argv[1]; complete --do-complete $argv[2]"
    return output_of("fish", "--no-config", "-c", script, share / "fish/vendor_completions.d/decisor.fish", line)


def complete_in_zsh(share, line):
    """zsh completes only on a terminal, so this types at one.

    It waits for the prompt: until the line editor has the terminal, the kernel would take Ctrl-U and drop the tab.
    """
    script = """
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell "fpath=($1 \\$fpath); autoload compinit; compinit -uD; unsetopt list_ambiguous; LISTMAX=999"
        zpty -w shell "stty rows 500 columns 200; PS1=RE''ADY"
        zpty -r shell output '*READY*'
        zpty -w shell "$2"$'\\t\\C-u'"print EN''DED"
        zpty -r shell output '*ENDED*'
        print -r -- $output
    """
    shown = output_of("zsh", "-fc", script, "-", share / "zsh/vendor-completions", line, timeout=60)
    return re.sub(r"\x1b\[[\d;?]*\w", " ", shown)


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_shells_complete_commands_options_and_values(prefixes, help_options, complete):
    def offered(line):
        return set(complete(prefixes["deb"] / "share", line).split())

    assert set(help_options) <= offered("decisor ")
    assert {"auto", "f32", "q8", "q4"} <= offered("decisor ask --precision ")
    for command in ("ask", "serve"):
        assert help_options[command] <= offered(f"decisor {command} --")
    assert "--port" not in offered("decisor ask --")
