"""Builds the GPU module, holds it to the CPU's f32 on random packages, times it, and writes one report."""

import argparse
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from library import DecisorError

from . import steps

STEPS: dict[str, Callable[[str], steps.Section]] = {
    "build": steps.build,
    "tiny": steps.tiny,
    **{name: partial(steps.sized, name) for name in ("kai", "eos", "d3-edge")},
}


def step_run(name: str, device: str) -> bool:
    print(f"\n== {name}", flush=True)
    start = time.monotonic()
    try:
        section = STEPS[name](device)
    except (DecisorError, OSError, subprocess.CalledProcessError) as error:
        section = steps.Section(passed=False)
        section.say(str(error))
    title = f"## {name} on {device}: {'passed' if section.passed else 'FAILED'} in {time.monotonic() - start:.0f} s"
    (steps.WORK / f"{name}.part").write_text("\n".join([title, "", *section.lines, ""]), encoding="utf-8")
    return section.passed


def report_write() -> None:
    """Of every step that has run since the last build, so that steps can be run one at a time."""
    parts = [f"# Decisor's GPU check\n\n{platform.system()} on {platform.machine()}, {os.cpu_count()} CPUs\n"]
    for name in STEPS:
        part = steps.WORK / f"{name}.part"
        parts.append(part.read_text(encoding="utf-8") if part.exists() else f"## {name}: not run\n")
    (steps.WORK / "report.md").write_text("\n".join(parts), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(STEPS)}; by default, all")
    parser.add_argument("--device", default="gpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown)}; choose from {', '.join(STEPS)}")
    if arguments.device == "ggml-cpu" and not os.environ.get("TOOLKIT"):
        os.environ["TOOLKIT"] = "cpu"
    os.environ["DECISOR_CACHE"] = str(steps.WORK / "cache")
    steps.WORK.mkdir(parents=True, exist_ok=True)
    names = [name for name in STEPS if name in (arguments.steps or STEPS)]
    if "build" not in names and not (steps.WORK / "build.part").exists():
        names.insert(0, "build")
    for part in steps.WORK.glob("*.part") if "build" in names else ():
        part.unlink()
    failed = []
    for name in names:
        failed += [] if step_run(name, arguments.device) else [name]
        report_write()
        if failed == ["build"]:
            break
    print(f"\n{'FAILED: ' + ', '.join(failed) if failed else 'Passed'}. The report is {steps.WORK / 'report.md'}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
