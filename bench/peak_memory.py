"""Answers one request on a first start, which packs the weights, and on a second. Reports each one's peak resident
memory, mapped files included, against 1.15 times the package's size plus 1 GB."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import checkout
import program


def start(arguments: argparse.Namespace, cache: str) -> tuple[int, float]:
    """Peak bytes, and seconds. A child inherits its parent's peak, so this script imports nothing large."""
    command = program.command_line(arguments, "ask", arguments.precision)
    command += ["--request", str(checkout.ROOT / "examples/damaged-order.json"), "--json"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"DECISOR_CACHE": cache}) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or any("error" in answer for answer in json.loads(output)["answers"].values()):
        sys.exit(f"no answer (status {os.waitstatus_to_exitcode(status)}): {output.decode()}")
    return usage.ru_maxrss * 1024, time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    program.add_options(parser)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--threads", type=int)
    arguments = program.parse_arguments(parser)
    size = sum(path.stat().st_size for path in arguments.model.rglob("*") if path.is_file())
    limit = 1.15 * size + 1e9
    print(f"{arguments.model.name}: {size / 1e9:.2f} GB of files, so the limit is {limit / 1e9:.2f} GB", flush=True)
    peaks = []
    # Beside the package, since the usual place for temporary files may itself be memory.
    with tempfile.TemporaryDirectory(dir=arguments.model.parent) as cache:
        for name in ("first start", "second start"):
            peak, seconds = start(arguments, cache)
            peaks.append(peak)
            print(f"  {name:13} {peak / 1e9:6.2f} GB  {seconds:7.1f} s", flush=True)
    sys.exit("over the limit" if max(peaks) > limit else None)


if __name__ == "__main__":
    main()
