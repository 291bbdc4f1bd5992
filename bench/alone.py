"""What is measured of Decisor with no peer: its profile, its threads, its start and its memory."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import checkout
import program
from contenders import Settings
from reference.json_files import JsonObject
from workloads import UnavailableError

RUNS = 5

Profile = dict[str, float]  # as bench/probe prints it


def probe(
    folder: Path, request: JsonObject, settings: Settings, threads: int, runs: int, cores: int = 0
) -> list[Profile]:
    words = [checkout.BUILD / "probe", folder, "auto", settings.isa, threads, runs, cores]
    output = program.output_of([str(word) for word in words], json.dumps(request).encode())
    return [json.loads(line) for line in output.splitlines()]


def thread_gains(folder: Path, request: JsonObject, settings: Settings) -> list[float]:
    """One thread's time over two threads', by round."""

    def seconds(threads: int) -> float:
        return probe(folder, request, settings, threads, 2)[-1]["seconds"]

    return [seconds(1) / seconds(2) for _ in range(RUNS)]


def division_gains(folder: Path, request: JsonObject, settings: Settings) -> dict[int, float]:
    """The most that many cores could gain from how the work is divided; see bench/probe."""
    seconds = {n: min(run["seconds"] for run in probe(folder, request, settings, 1, RUNS, n)) for n in (1, 16, 32, 64)}
    return {cores: seconds[1] / seconds[cores] for cores in seconds if cores > 1}


def _command(name: str, folder: Path, settings: Settings) -> list[str]:
    options = ["-m", str(folder), "--threads", str(settings.threads), "--isa", settings.isa]
    return [str(checkout.BUILD / "decisor"), name, *options]


def _start(folder: Path, settings: Settings, environment: dict[str, str]) -> float:
    """The whole process. A choice with one option is answered without a pass."""
    command = [*_command("ask", folder, settings), "--state", "Hi", "--choice", "a=Which?", "--option", "only"]
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - start


def start_seconds(folder: Path, settings: Settings) -> tuple[float, float]:
    """The first time, and later."""
    with tempfile.TemporaryDirectory(dir=settings.work) as cache:
        seconds = [_start(folder, settings, {"DECISOR_CACHE": cache}) for _ in range(1 + RUNS)]
    return seconds[0], statistics.median(seconds[1:])


def large_start_seconds(settings: Settings) -> float:
    """The 27B's first start from its 4-bit package. Neither that nor its packed weights are kept."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if memory < 20e9 or shutil.disk_usage(settings.work).free < 32e9:
        raise UnavailableError("it needs 20 GB of memory, and 32 GB of free disk")
    with tempfile.TemporaryDirectory(dir=settings.work) as scratch:
        folder = Path(scratch, "d3")
        program.output_of([sys.executable, str(checkout.ROOT / "bench/make_quantized.py"), "d3-awq", str(folder)])
        os.sync()
        return _start(folder, settings, {"DECISOR_CACHE": str(Path(scratch, "cache"))})


def later_start(folder: Path, settings: Settings) -> float:
    return statistics.median(_start(folder, settings, {}) for _ in range(RUNS))


def peak_bytes(folder: Path, request: JsonObject, settings: Settings) -> int:
    return int(program.bench(_command("bench", folder, settings), request)["peak_memory_bytes"])
