"""Downloads of conversions and of an adapter's base, from a mock hub on loopback."""

import json
import shutil

import pytest
from hub_user import EXTRAS, NAME, User
from mock_hub import MockHub, read_folder
from support import FORMATS

LORA, BASE_FILES = read_folder(FORMATS / "lora"), read_folder(FORMATS / "lora-base")
BASE, BASE_REVISION = json.loads(LORA["config.json"])["backbone"].values()
WEIGHTS = "model.safetensors"


@pytest.fixture
def hub():
    mock = MockHub()
    mock.publish(BASE, BASE_FILES, commit=BASE_REVISION)
    yield mock
    mock.close()


@pytest.fixture
def user(decisor, hub, tmp_path):
    return User(decisor, hub, tmp_path)


def downloaded(hub, repository):
    return {request.file for request in hub.downloads() if request.repository == repository}


def runnable(user):
    return [
        entry["repository"] for entry in json.loads(user.run("list", "--json").stdout)["models"] if entry["downloaded"]
    ]


def base_weights(user):
    return user.cache / "models--tiny--base" / "snapshots" / BASE_REVISION / WEIGHTS


@pytest.mark.parametrize("model", ["int4-symmetric", "mlx-4bit", "onnx-dynamo", "onnx-script", "lora"])
def test_only_the_files_in_use_are_pulled(hub, user, model):
    files = read_folder(FORMATS / model)
    hub.publish(NAME, {"tokenizer.json": b"saved again", "onnx/model_fp16.onnx": b""} | files | EXTRAS)
    user.pull()
    assert downloaded(hub, NAME) == {name for name in files if not name.endswith(".jinja")}
    assert runnable(user) == [NAME]
    hub.requests.clear()
    assert user.ask()
    assert not hub.requests


def test_a_qwen35_graph_is_refused_before_its_data_is_pulled(hub, user):
    files = read_folder(FORMATS / "onnx-dynamo")
    graph = "onnx/model_quantized.onnx"
    hub.publish(NAME, files | {graph: files[graph].replace(b"self_attn.q_norm", b"linear_attn.norm")})
    assert "Qwen3.5" in user.pull_failure()
    assert downloaded(hub, NAME) == {"config.json", graph}


def test_the_base_is_pulled_described_and_verified(hub, user):
    hub.publish(NAME, LORA)
    hub.publish(BASE, BASE_FILES | {WEIGHTS: b"a later revision"})
    user.pull()
    assert downloaded(hub, BASE) == {"config.json", WEIGHTS}
    assert f"{BASE}@{BASE_REVISION}" in user.run("inspect", NAME).stdout
    verified = {
        file["name"]: file["verified"] for file in json.loads(user.run("verify", NAME, "--json").stdout)["files"]
    }
    assert verified[f"{BASE}/{WEIGHTS}"] and verified[f"{BASE}/config.json"]


def test_a_package_in_a_folder_pulls_its_base(hub, user):
    assert user.ask(str(FORMATS / "lora"))
    assert downloaded(hub, BASE) == {"config.json", WEIGHTS}


def test_a_damaged_base_is_found_and_restored(hub, user):
    hub.publish(NAME, LORA)
    answers = user.ask()
    blob = base_weights(user).resolve()
    blob.chmod(0o644)
    blob.write_bytes(BASE_FILES[WEIGHTS][:-1] + b"\x55")
    message = user.ask_failure()
    assert f"{BASE}/{WEIGHTS}" in message and f"decisor pull --force {NAME}" in message
    assert BASE in user.run("verify", NAME, status=1).stderr
    user.pull("--force", NAME)
    assert user.ask() == answers


def test_a_base_with_other_weights_is_refused(hub, user):
    hub.publish(NAME, LORA)
    hub.publish(BASE, BASE_FILES | {WEIGHTS: BASE_FILES[WEIGHTS][:-1] + b"\x55"}, commit=BASE_REVISION)
    assert "SHA-256 differs" in user.ask_failure()


def test_without_its_base_a_package_is_not_listed(hub, user):
    hub.publish(NAME, LORA)
    user.pull()
    base_weights(user).unlink()
    assert runnable(user) == []
    shutil.rmtree(user.cache / "models--tiny--base")
    assert runnable(user) == []
    assert BASE in user.run("verify", NAME, status=1).stderr
    user.pull()
    assert runnable(user) == [NAME]
