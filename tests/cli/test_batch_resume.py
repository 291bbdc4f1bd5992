"""A batch that is stopped goes on to the bytes of one that was not."""

import csv
import fcntl
import random
import resource
import shutil
import subprocess
import time

import pytest
from data_sets import QUESTIONS, lines, numbered_rows, parsed_lines, parsed_table, questions_file, saved
from helpers import ATTENTION, RECURRENT, assert_refused
from support import PROGRAM, ROOT


def limited_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture
def job(tmp_path):
    rows = numbered_rows(120)
    rows[7] = {"no": "state"}
    return ["batch", saved(tmp_path, "in.jsonl", lines(rows)), "-m", ATTENTION, "--questions", questions_file(tmp_path)]


@pytest.fixture
def stopped(decisor, job, tmp_path):
    decisor(*job, status=1)  # packs the weights, which the limit would hinder
    result = decisor(*job, "-o", tmp_path / "out.jsonl", preexec_fn=limited_to(20_000), status=1)
    assert "File too large" in result.stderr and "resumes" in result.stderr
    return tmp_path / "out.jsonl"


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_twenty_kills_change_nothing(decisor, environment, job, tmp_path, name):
    whole, output = tmp_path / f"whole-{name}", tmp_path / name
    decisor(*job, "-o", whole, status=1)
    generator = random.Random(0)
    for size in sorted(generator.randrange(whole.stat().st_size // 2) for _ in range(20)):
        # A kill loses up to a second of rows, so a full disk now and then moves the checkpoint on.
        decisor(*job, "-o", output, preexec_fn=limited_to(max(size, 4096)), status=1)
        with subprocess.Popen([PROGRAM, *job, "-o", output], env=environment, stderr=subprocess.DEVNULL) as process:
            goal = output.stat().st_size + generator.choice([0, 1, 2000])
            while process.poll() is None and output.stat().st_size < goal:
                time.sleep(0.0005)
            process.kill()
    decisor(*job, "-o", output, status=1)
    assert output.read_bytes() == whole.read_bytes()


def test_a_full_disk_leaves_whole_rows_and_a_finished_job_is_left_alone(decisor, job, stopped):
    done = len(parsed_lines(stopped.read_text()))
    stopped.write_bytes(stopped.read_bytes() + b'{"id": half a ro')
    assert f"after row {done}" in decisor(*job, "-o", stopped, "--threads", "1", status=1).stderr
    assert stopped.read_text() == decisor(*job, status=1).stdout
    stamp = stopped.stat().st_mtime_ns
    assert "finished already" in decisor(*job, "-o", stopped, status=1).stderr
    assert stopped.stat().st_mtime_ns == stamp


@pytest.mark.parametrize("change", ["input", "questions", "model", "precision", "average-orders", "output", "record"])
def test_it_refuses_to_resume_after_a_change(decisor, job, stopped, tmp_path, change):
    flags = {"precision": ["--precision", "f32"], "average-orders": ["--average-orders"]}.get(change, [])
    if change == "input":
        saved(tmp_path, "in.jsonl", job[1].read_text().replace("Parcel 119", "Parcel 911"))
    elif change == "questions":
        questions_file(tmp_path, QUESTIONS | {"upset": {"type": "noul", "instructions": "Angry?"}})
    elif change == "model":
        job[3] = RECURRENT
    elif change == "output":
        stopped.write_text(stopped.read_text().replace("returns", "refunds"))
    elif change == "record":
        saved(tmp_path, "out.jsonl.resume", "{}")
    before = stopped.read_bytes()
    cause = {"output": "changed after", "record": "damaged"}.get(change, f"{change} changed")
    assert_refused(decisor(*job, "-o", stopped, *flags, status=2), "cannot resume", cause)
    assert stopped.read_bytes() == before


@pytest.mark.parametrize(
    "flags",
    [
        ["--raw-input"],
        ["--encoding", "windows-1250"],
        ["--state-column", "state", "--state-column", "no"],
        ["--id-column", "state"],
        ["--quoting", "none"],
    ],
)
def test_it_refuses_to_resume_with_another_reading(decisor, job, stopped, flags):
    assert_refused(decisor(*job, "-o", stopped, *flags, status=2), "cannot resume", f"{flags[0]} changed")


def test_a_pipe_resumes_only_with_the_same_rows(decisor, job, stopped):
    text, job[1] = job[1].read_text(), "-"
    for other in (text.replace("Parcel 2:", "Parcel 0:"), text[:200]):
        assert_refused(decisor(*job, "-o", stopped, stdin=other, status=2), "the input changed")
    decisor(*job, "-o", stopped, stdin=text, status=1)
    assert stopped.read_text() == decisor(*job, stdin=text, status=1).stdout
    assert_refused(decisor(*job, "-o", stopped, stdin=text + '{"state": "more"}\n', status=2), "the input changed")


def test_other_files_and_other_runs_are_safe(decisor, job, stopped):
    before = job[1].read_bytes()
    assert_refused(decisor(*job, "-o", job[1], status=2), "exists")
    assert job[1].read_bytes() == before
    with stopped.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert_refused(decisor(*job, "-o", stopped, status=1), "another `decisor batch`")
    stopped.unlink()
    assert "resuming" not in decisor(*job, "-o", stopped, status=1).stderr


@pytest.fixture
def stored(tmp_path):
    def copy(name, output):
        folder = shutil.copytree(ROOT / "tests" / "stored" / name, tmp_path / "job")
        words = ["batch", folder / "in.csv", "-m", ATTENTION, "--questions", folder / "questions.json"]
        return [*words, "--precision", "f32", "-o", folder / output], folder / output

    return copy


def test_a_job_of_format_1_resumes(decisor, stored):
    words, output = stored("batch-1", "out.jsonl")
    before = output.read_text()
    for flags in (["--encoding", "windows-1252"], ["--quoting", "none"]):
        assert_refused(decisor(*words, *flags, status=2), f"{flags[0]} changed")
    decisor(*words)
    after = output.read_text()
    assert after.startswith(before) and before.count("\n") > 0
    assert [row["id"] for row in parsed_lines(after)] == list(range(1, 41))


@pytest.mark.parametrize("name, delimiter, escape", [("batch-1-csv", ",", ""), ("batch-2", ";", "'")])
def test_a_stored_table_ends_as_it_began(decisor, stored, name, delimiter, escape):
    words, output = stored(name, "out.csv")
    before = output.read_bytes()
    assert_refused(decisor(*words, status=2), "--encoding windows-1252")
    assert_refused(decisor(*words, "--encoding", "windows-1250", status=2), "--encoding changed")
    words += ["--encoding", "windows-1252"]
    assert "resumes" in decisor(*words, preexec_fn=limited_to(3000), status=1).stderr
    decisor(*words)
    assert output.read_bytes().startswith(before) and 1 < before.count(b"\n") < 30
    rows = parsed_table(output, delimiter)
    wanted = csv.DictReader(words[1].read_bytes().decode("cp1252").splitlines(), delimiter=";")
    assert [(row["state"], row["note"]) for row in rows] == [(row["state"], escape + row["note"]) for row in wanted]
    assert all(row["upset"] in ("true", "false") and row["error"] == "" for row in rows)
