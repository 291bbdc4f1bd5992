"""Runs the examples of the README and docs/, on tiny models in place of the published ones, and follows their links."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import data_sets
import pytest
from media_files import JPEG, MP4
from serving import Server
from support import BUILD, MODELS, MODELS3, PROGRAM, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY = MODELS / "decision2-qwen3"
EXAMPLE = ROOT / "examples" / "damaged-order.json"
STAND_INS = {
    r"\bkai\b(?!-)|HuggingFaceTB/SmolLM2-1.7B-Instruct|\bDIR\b": str(TINY),
    r"\bd3-edge\b": str(MODELS3 / "d3-noncausal"),
    r"https://example.com/": "",
    r"--device gpu": "--device cpu",
    r"--isa avx2": "--isa scalar",
}
# These build, install, measure, or stay running. Of them, only the targets and files that they name are checked.
NOT_RUN = re.compile(r"(\w+=\S+ )*(make|pip|sudo|tar|docker|haproxy|python3?|scripts/\S+|cmake (-B|--build) build)\b")


def blocks(language):
    """Each block of that language, with its page's name as the test's id."""
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    found = [pytest.param(block, id=page.stem) for page in PAGES for block in pattern.findall(page.read_text())]
    assert found
    return found


def with_stand_ins(text):
    for pattern, replacement in STAND_INS.items():
        text = re.sub(pattern, replacement, text)
    assert not re.search(r"https?://(?!127\.0\.0\.1)", text)
    return text


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], check=True, capture_output=True)
    return folder


@pytest.fixture
def run(environment, prefix, tmp_path):
    """Runs a command in a folder that has the files which the examples name."""
    request = json.dumps(json.loads(EXAMPLE.read_bytes()))
    files = {"questions.json": json.dumps(data_sets.QUESTIONS), "request.json": request, "requests.jsonl": request}
    for name in ("labelled.csv", "held-out.csv", "tickets.csv"):
        rows = [[f"{row[0]}-{copy}", f"{row[1]} {copy}", *row[2:]] for row in data_sets.TICKETS for copy in range(3)]
        files[name] = data_sets.table([data_sets.HEADER, *rows])
    for name, content in (files | {"photo.jpg": JPEG, "clip.mp4": MP4}).items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "build").symlink_to(prefix / "bin")
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules" / "decisor").symlink_to(ROOT / "build" / "js")
    (description,) = prefix.rglob("decisor.pc")
    settings = environment | {
        "DECISOR_MODEL": str(TINY),
        "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(description.parent),
        "CMAKE_PREFIX_PATH": str(prefix),
        "LD_LIBRARY_PATH": str(description.parents[1]),
        "no_proxy": "127.0.0.1",
    }

    def run_command(*command, stdin="", **variables):
        result = subprocess.run(
            command, input=stdin, cwd=tmp_path, env=settings | variables, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, f"{command}\n{result.stderr}"
        return result.stdout

    return run_command


def assert_names_exist(command):
    for path in re.findall(r"\b(?:bench|scripts|deploy|tests)/[\w./-]+", command):
        assert (ROOT / path).exists()
    for target in re.findall(r"^make ([a-z][\w-]*)", command):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("block", blocks("sh"))
def test_commands(run, environment, block):
    with contextlib.ExitStack() as stack:
        address = None
        for command in block.replace("\\\n", "").splitlines():
            assert_names_exist(command)
            if NOT_RUN.match(command):
                continue
            command = with_stand_ins(command)
            words = shlex.split(command, comments=True)
            if words[1] == "serve":
                env = environment | {"DECISOR_MODEL": str(TINY)}
                address = stack.enter_context(Server(*words[2:], env=env)).url
            elif words[0] == "curl":
                assert address
                assert json.loads(run("sh", "-c", command.replace("http://127.0.0.1:8899", address)))["answers"]
            else:
                run("sh", "-c", command)


@pytest.mark.parametrize("block", blocks("python"))
def test_python(run, package_path, block):
    if "import ray" in block:  # it needs a network namespace, in which test_ray.py runs the same stage
        assert compile(block, "example", "exec")
    else:
        printed = run(
            sys.executable, "-", stdin=with_stand_ins(block), PYTHONPATH=str(package_path), LD_LIBRARY_PATH=""
        )
        assert printed.strip() in block


@pytest.mark.parametrize("block", blocks("js"))
def test_javascript(run, block):
    assert 0 < float(run("node", "--input-type=module", stdin=with_stand_ins(block))) < 1


@pytest.mark.parametrize("block", blocks("c"))
def test_c(run, block):
    source = f"#include <decisor.h>\nvoid example(decisor_request request, void *jpeg, size_t jpeg_bytes) {{{block}}}"
    run("cc", "-fsyntax-only", "-Werror", f"-I{ROOT / 'include'}", "-xc", "-", stdin=source)


@pytest.mark.parametrize("block", blocks("json"))
def test_json(run, block):
    document = json.loads(block)
    if "questions" in document and "…" not in block:
        answers = json.loads(run(PROGRAM, "ask", "--request", "-", stdin=block))["answers"]
        assert list(answers) == list(document["questions"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
