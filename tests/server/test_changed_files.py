"""Files that change under a running server give the old answers, or a 500 that says why."""

import os
import shutil

import pytest
from support import expected_probabilities, probabilities
from wire import ATTENTION, DECISIONS, ORDER, SLOW, SYSTEMONE, asking, digits

WEIGHTS = "backbone/model.safetensors"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ATTENTION, tmp_path / "model")


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


def overwrite_and_set_the_time_back(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_over(path):
    path.with_name("new").write_bytes(b"other")
    path.with_name("new").rename(path)


def assert_says_why(server, reply, name):
    message = reply.json(500)["error"]["message"]
    assert name in message and "changed while the model was open" in message
    for path in ("/health", "/health/live"):
        assert "changed" in server.get(path).json(503)["reason"]


@pytest.mark.parametrize("change", [overwrite, overwrite_and_set_the_time_back, lambda path: os.truncate(path, 0)])
def test_weights_that_are_overwritten(serve, folder, change):
    with serve("-m", folder, "--precision", "f32") as server:
        server.post(ORDER).json()
        change(folder / WEIGHTS)
        for path in (SYSTEMONE, DECISIONS):
            assert_says_why(server, server.post(asking(), path), WEIGHTS)


def test_packed_weights_that_are_overwritten(serve, environment, tmp_path):
    with serve("-m", ATTENTION, "--precision", "q8", env=environment | {"DECISOR_CACHE": str(tmp_path)}) as server:
        (packed,) = (path for path in (tmp_path / "packed").iterdir() if not path.suffix)
        packed.touch()
        server.post(ORDER).json()
        overwrite(packed)
        assert_says_why(server, server.post(asking()), "packed weights")


def test_weights_that_are_cut_short_during_a_pass(serve, folder):
    request = {"state": digits(1900, "long"), "questions": {f"q{n}": ORDER["questions"]["receipt"] for n in range(2)}}
    with serve("-m", folder, *SLOW[2:], "--no-share") as server, server.connect() as connection:
        connection.start({"states": dict.fromkeys(map(str, range(200)), request)})
        server.wait_until(lambda: server.metric("computed_tokens_total") > 0, "the first of many passes")
        os.truncate(folder / WEIGHTS, 0)
        assert_says_why(server, connection.reply(), WEIGHTS)


def test_changes_that_leave_the_weights_as_they_were(serve, folder):
    wanted = expected_probabilities(ATTENTION, "damaged-order")
    changes = [
        os.utime,
        lambda path: path.chmod(0o400),
        rename_over,
        lambda path: (folder / "config.json").write_text(""),
    ]
    with serve("-m", folder, "--precision", "f32", "--cache-mb", 0) as server:
        for change in [*changes, lambda path: shutil.rmtree(folder)]:
            change(folder / WEIGHTS)
            answers = server.post(ORDER).json()["answers"]
            for question, row in wanted.items():
                assert probabilities(answers[question]) == pytest.approx(row, abs=1e-4)
