"""tokens, list, inspect, verify and bench, and the demo script."""

import contextlib
import json
import subprocess

import pytest
from helpers import ATTENTION, ORDER, RECURRENT, STOCK, WEIGHTS, Copy, assert_refused, build_setting, rows
from mock_hub import MockHub, Reply, read_folder
from reference.json_files import read_json
from reference.manifest import HEAD, MANIFEST, hash_file
from support import BUILD, ROOT, expected

STAND_IN = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def test_tokens_needs_no_weights(decisor, tmp_path):
    model = Copy(ATTENTION, tmp_path)
    (model.folder / WEIGHTS).unlink()
    (model.folder / HEAD).unlink()
    assert rows(decisor, model.folder, ORDER) == rows(decisor, ATTENTION, ORDER)


def test_list(decisor, tmp_path):
    for name, commit in (("whole", "a" * 40), ("partial", "b" * 40)):
        snapshots = tmp_path / f"models--acme--{name}" / "snapshots"
        Copy(STOCK, snapshots).folder.rename(snapshots / commit)
    (snapshots / commit / "model.safetensors").unlink()
    env = {"HF_HUB_CACHE": str(tmp_path)}
    models = json.loads(decisor("list", "--json", env=env).stdout)["models"]
    assert {"kai", "eos", "sol", "nox", "lux"} <= {model["name"] for model in models if not model["downloaded"]}
    assert [(model["repository"], model["revision"]) for model in models if model["folder"]] == [
        ("acme/whole", "a" * 40)
    ]
    assert len(decisor("list", env=env).stdout.splitlines()) == 1 + len(models)


def test_inspect(decisor):
    manifest = read_json(RECURRENT / MANIFEST)
    facts = json.loads(decisor("inspect", RECURRENT, "--json", "--threads=3", "--isa=scalar", "--precision=q8").stdout)
    wanted = {
        "name": manifest["model_name"],
        "model_sha256": manifest["identity"]["model_sha256"],
        "parameters": manifest["parameters"]["loaded"],
        "max_input_tokens": 2048,
        "family": "decision2",
        "threads": 3,
        "isa": "scalar",
        "precision": "q8",
    }
    assert {key: facts[key] for key in wanted} == wanted
    text = decisor("inspect", STOCK).stdout
    assert "stock (uncalibrated)" in text and "8,192 tokens" in text and "q8 gap" in text


@pytest.mark.parametrize("model", [RECURRENT, STOCK], ids=lambda model: model.name)
def test_verify_lists_the_true_hashes(decisor, model):
    files = json.loads(decisor("verify", model, "--json").stdout)["files"]
    assert sum(file["name"].endswith(".safetensors") for file in files) == len(list(model.rglob("*.safetensors")))
    for file in files:
        assert file["sha256"] == hash_file(model / file["name"])
        assert file["verified"] == (model == RECURRENT and file["name"] != MANIFEST)


def test_verify_finds_damage(decisor, tmp_path):
    model = Copy(ATTENTION, tmp_path)
    assert "every tensor is in place" in decisor("verify", model.folder).stdout
    (model.folder / WEIGHTS).write_bytes(b"")
    assert_refused(decisor("verify", model.folder, status=1), WEIGHTS, "SHA-256")


def test_bench(decisor, tmp_path):
    assert "three questions" in decisor("bench", ATTENTION, "--runs", 1).stdout
    path = tmp_path / "requests.jsonl"
    path.write_text(f"{json.dumps(ORDER)}\n\n{json.dumps(ORDER)}")
    (timed,) = json.loads(decisor("bench", ATTENTION, "--requests", path, "--runs", 3, "--json").stdout)["workloads"]
    assert (timed["requests"], timed["questions"], len(timed["seconds"])) == (2, 6, 3)
    assert timed["input_tokens"] == 2 * expected(ATTENTION.name)["damaged-order"]["input_tokens"]
    for content, cause in ((f"{json.dumps(ORDER)}\n{{}}\n", "line 2"), ("\n", "no request")):
        path.write_text(content)
        assert_refused(decisor("bench", ATTENTION, "--requests", path, status=2), cause)


@pytest.fixture
def demo(environment, tmp_path):
    """Runs the script against a hub that serves the stand-in, and meets requests for Kai with `kai_status`."""
    if build_setting("DECISOR_HUB").upper() in ("OFF", "FALSE"):
        pytest.skip("this build cannot download")

    def run(kai_status, *words):
        with contextlib.closing(MockHub()) as hub:
            hub.publish(STAND_IN, read_folder(STOCK))
            hub.fault = lambda request, reply: Reply(kai_status) if "Kai" in request.repository else reply
            env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path), "no_proxy": "*"}
            env = environment | env | {"DECISOR_BUILD": str(BUILD)}
            result = subprocess.run(["scripts/demo.sh", *words], cwd=ROOT, env=env, capture_output=True, text=True)
            return result, {request.repository for request in hub.requests}

    return run


@pytest.mark.parametrize("status", [401, 403, 404])
def test_the_demo_says_when_it_uses_the_stand_in(demo, status):
    result, _ = demo(status)
    assert result.returncode == 0 and f"refuses Kai, so the demo uses {STAND_IN}" in result.stderr
    response = json.loads(result.stdout)
    assert response["model"] == STAND_IN and list(response["answers"]) == list(ORDER["questions"])


def test_the_demo_swaps_for_no_other_failure(demo):
    result, repositories = demo(400)
    assert result.returncode == 1 and result.stdout == "" and STAND_IN not in repositories


def test_the_demo_takes_a_model(demo):
    result, repositories = demo(403, ATTENTION)
    assert json.loads(result.stdout)["model"] == "Tiny-Decision2-Qwen3" and not repositories
