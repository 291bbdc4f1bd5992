"""A server whose standard error is a pipe that nobody reads."""

import contextlib
import os
import re
import subprocess

import pytest
from serving import PATIENCE, Connection
from support import PROGRAM
from wire import ATTENTION, asking

CALLS = 4500  # their lines are more than the pipe and the server's queue hold


@contextlib.contextmanager
def flooded(environment, is_blocking):
    """Gives the process, its log, and the count of dropped lines, after CALLS calls and two more."""
    reading, writing = os.pipe()
    os.set_blocking(writing, is_blocking)
    command = [PROGRAM, "serve", "--port", "0", "-m", ATTENTION]
    with open(reading, encoding="utf-8") as log, subprocess.Popen(command, env=environment, stderr=writing) as process:
        os.close(writing)
        try:
            port = int(log.readline().rpartition(":")[2])
            assert "decisor: ready\n" in iter(log.readline, "")
            with Connection("127.0.0.1", port, timeout=PATIENCE) as connection:
                connection.connect()
                for _ in range(CALLS):
                    connection.request("GET", "/health")
                    assert connection.reply().status == 200
                connection.post(asking()).json()
                connection.request("GET", "/metrics")
                dropped = re.search(rb"^decisor_log_dropped_lines_total (\d+)", connection.reply().body, re.MULTILINE)
            yield process, log, int(dropped[1])
        finally:
            process.kill()


def test_it_answers_and_stops(environment):
    with flooded(environment, is_blocking=True) as (process, _, dropped):
        assert 0 < dropped < CALLS
        process.terminate()
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("is_blocking", [True, False])
def test_every_line_is_written_or_counted(environment, is_blocking):
    with flooded(environment, is_blocking) as (_, log, _):
        written = dropped = 0
        while written + dropped < CALLS + 2:
            line = log.readline()
            if note := re.fullmatch(r"decisor: (\d+) lines of this log were dropped.*\n", line):
                dropped += int(note[1])
            else:
                assert re.fullmatch(r"\S+Z (GET|POST) /\S+ 200 \S+ms req_\w+.*\n", line)
                written += 1
        assert written + dropped == CALLS + 2 and dropped > 0
