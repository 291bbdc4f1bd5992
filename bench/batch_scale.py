"""Shows that `decisor batch` takes constant memory and linear time, on a tiny model and numbered rows."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import checkout

QUESTIONS = {"late": {"type": "noul", "instructions": "Late?"}}
# A child's peak memory starts at its parent's, so it is read from the child itself, while it runs.
PEAK_FIELD = "VmHWM:"


def peak_kilobytes(process: subprocess.Popen[bytes]) -> int:
    peak = 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = next((int(line.split()[1]) for line in lines if line.startswith(PEAK_FIELD)), peak)
        time.sleep(0.05)
    return peak


def measure(model: Path, rows: int, folder: Path) -> None:
    source, questions, output = folder / f"{rows}.csv", folder / "questions.json", folder / f"{rows}-answers.csv"
    questions.write_text(json.dumps(QUESTIONS))
    with source.open("w") as file:
        file.write("id,state\n")
        file.writelines(f"{number},{number * 7919 % 1000003:07}\n" for number in range(rows))
    command = [checkout.BUILD / "decisor", "batch", source, "-m", model, "--precision", "q8", "--questions", questions]
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in (*command, "-o", output)]) as process:
        peak = peak_kilobytes(process)
    if process.returncode != 0:
        sys.exit(f"batch ended with status {process.returncode}")
    print(f"{rows:>9,} rows: {time.perf_counter() - start:6.1f} s, {peak * 1024 / 1e6:.1f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", type=Path, default=checkout.ROOT / "tests/formats/fp8")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000], help="the first warms up")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for rows in arguments.rows:
            measure(arguments.model, rows, Path(folder))


if __name__ == "__main__":
    main()
