"""What stays in DECISOR_CACHE."""

import json
import os
import shutil
import time

import pytest
from serving import Server
from support import MODELS, REQUESTS

MODEL = MODELS / "stock-llama"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def pack(decisor, cache):
    """Gives the entry that it made."""

    def run(model, precision):
        before = set(cache.glob("packed/*"))
        decisor("inspect", model, "--precision", precision, env={"DECISOR_CACHE": str(cache)})
        (entry,) = (path for path in set(cache.glob("packed/*")) - before if not path.suffix)
        return entry

    return run


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


@pytest.mark.parametrize(
    ("fate", "days", "stays"), [("kept", 400, True), ("deleted", 6, True), ("deleted", 8, False), ("changed", 8, False)]
)
def test_packed_weights_go_a_week_after_their_model(pack, tmp_path, fate, days, stays):
    model = shutil.copytree(MODEL, tmp_path / "model")
    entry = pack(model, "q8")
    age(entry.with_suffix(".source"), days)
    if fate == "deleted":
        shutil.rmtree(model)
    elif fate == "changed":
        age(model / "model.safetensors", -1)
    pack(MODEL, "q4")
    assert entry.exists() == stays


def test_another_copy_of_the_model_keeps_them(decisor, pack, cache, tmp_path):
    entry = pack(shutil.copytree(MODEL, tmp_path / "model"), "q8")
    shutil.rmtree(tmp_path / "model")
    age(entry.with_suffix(".source"), 8)
    decisor("inspect", MODEL, "--precision", "q8", env={"DECISOR_CACHE": str(cache)})
    age(entry.with_suffix(".source"), 8)
    pack(MODEL, "q4")
    assert entry.exists()


def test_only_outdated_and_abandoned_files_go(pack, cache):
    files = {
        "a" * 64: False,
        "b" * 64: False,
        "b" * 64 + ".source": False,
        "c" * 64: True,
        "c" * 64 + ".source": True,
        "d" * 64 + ".1-0x1.tmp": False,
        "e" * 64 + ".1-0x1.tmp": True,
        "notes.txt": True,
    }
    folder = cache / "packed"
    folder.mkdir(parents=True)
    for name in files:
        (folder / name).write_text(f"{1000 if name[0] == 'c' else 1} 0 0 /")
    age(folder / ("d" * 64 + ".1-0x1.tmp"), 2)
    pack(MODEL, "q8")
    assert {name: (folder / name).exists() for name in files} == files


def test_a_running_server_outlives_its_entry(environment, pack, cache):
    entry = pack(MODEL, "q8")
    env = environment | {"DECISOR_CACHE": str(cache)}
    with Server("-m", MODEL, "--precision", "q8", "--cache-mb", 0, env=env) as server:
        before = server.post(REQUESTS["damaged-order"]).json()
        entry.with_suffix(".source").unlink()
        pack(MODEL, "q4")
        assert not entry.exists()
        assert server.post(REQUESTS["damaged-order"]).json()["answers"] == before["answers"]


def test_list_shows_the_size(decisor, pack, cache):
    pack(MODEL, "q8")
    env = {"DECISOR_CACHE": str(cache)}
    size = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
    assert json.loads(decisor("list", "--json", env=env).stdout)["cache_bytes"] == size
    assert "DECISOR_CACHE take" in decisor("list", env=env).stderr
