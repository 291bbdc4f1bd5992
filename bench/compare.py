"""Times Decisor against five other engines, in turns on the same weights and cores.

It prints a report, and keeps it as report.md in the work folder, with speed.svg, the chart that the README shows. The
packages and their conversions are made on the first run, and kept; they take 30 GB, and the 27B as much again for a
while. docs/performance.md has the method.
"""

import argparse
import logging
import math
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import alone
import chart
import checkout
import defaults
import gguf_table
import levels
import make_package
import program
import report
import shapes
import torch
import transformers
import workloads
from contenders import Field, Settings, made_once
from distance import distances
from race import Track
from reference.decision3 import Decision3Prompts, has_tower
from reference.prompts import load_prompts
from results import LARGER_REAL_MODEL, REAL_MODEL, SHAPES, Change, Results

_TEXT = ["short", "example", "row128", "row512", "row2048", "options77", "sample", "questions27"]
RACES = {"kai": [*_TEXT, "row8000"], "eos": _TEXT, "d3-edge": ["state700", "image"]}
PROFILES = {"kai": ["row512", "row2048"], "eos": ["row512", "row2048"], "d3-edge": ["state700", "image"]}
ROWS = ["row128", "row512", "row2048"]
OTHERS = ["profile", "threads", "start", "start27b", "memory", "levels", "distance", "fidelity", "ladder", "gguf"]

Step = Callable[[Results], Results]


def apart(measure: Callable[[Settings, Results], Results], settings: Settings, results: Results) -> Results:
    """In a process of its own: one shape's peers take much of the memory, and do not give it back."""
    with levels.peers_held(settings) as held, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, held, results).result()


def package_of(shape: str, settings: Settings) -> Path:
    return made_once(settings.work / shape, partial(make_package.write, shapes.PACKAGES[shape]))


def open_field(folder: Path, name: str, settings: Settings) -> "closing[Field]":
    torch.set_num_threads(settings.threads)
    log: Any = transformers.logging
    log.set_verbosity_error()
    log.disable_progress_bar()
    return closing(Field(folder, name, settings))


def race_all(shape: str, names: list[str], settings: Settings, results: Results) -> Results:
    key, races = (shape, results.races) if settings.isa == results.isa else (settings.isa, results.level_races)
    with open_field(package_of(shape, settings), shape, settings) as field:
        short = workloads.requests_of("short", field.prompts)
        results.distances[key] = distances(field, short, every_variant=True)
        track = Track(field)
        for name in names:
            with skipping(name):
                races[key, name] = track.race(name)
    return results


def measure_alone(shape: str, names: list[str], settings: Settings, results: Results) -> Results:
    folder = package_of(shape, settings)
    prompts = Decision3Prompts(folder) if has_tower(folder) else load_prompts(folder)
    request = {name: workloads.requests_of(name, prompts)[0] for name in ["short", "row512", *PROFILES[shape]]}
    for name in PROFILES[shape] if "profile" in names else []:
        runs = 2 if name == "row2048" else 4
        results.profiles[shape, name] = alone.probe(folder, request[name], settings, settings.threads, runs)[1:]
    if "threads" in names and shape != "d3-edge":
        if settings.threads > 1 and shape == "kai":
            results.thread_gains[shape] = alone.thread_gains(folder, request["row512"], settings)
        results.division_gains[shape] = alone.division_gains(folder, request["row512"], settings)
    if "start" in names and shape == "kai":
        results.start_seconds = alone.start_seconds(folder, settings)
    for name in ("short", "row2048", "row8000") if "memory" in names and shape == "kai" else ():
        results.peak_bytes[name] = alone.peak_bytes(folder, workloads.requests_of(name, prompts)[0], settings)
    return results


def measure_large_start(settings: Settings, results: Results) -> Results:
    results.large_start_seconds = alone.large_start_seconds(settings)
    return results


def pulled(name: str) -> Path:
    try:
        return Path(program.output_of([str(checkout.BUILD / "decisor"), "pull", name]).decode().strip())
    except SystemExit as reason:
        raise workloads.UnavailableError(reason) from reason


def measure_fidelity(questions: int, settings: Settings, results: Results) -> Results:
    fewer = math.ceil(questions / 3)
    cases = [(REAL_MODEL, "auto", questions), (REAL_MODEL, "q4", fewer), (LARGER_REAL_MODEL, "auto", fewer)]
    cases += [(LARGER_REAL_MODEL, "q4", fewer)] if settings.isa == results.isa else []
    for name, precision, count in cases:
        mean = defaults.mean_change(pulled(name), precision, count, settings)
        results.changes.append(Change(name, precision, settings.isa, count, mean))
    return results


def measure_ladder(questions: int, settings: Settings, results: Results) -> Results:
    count = math.ceil(questions / 3)
    writers: dict[str, Callable[[Path], None]] = {
        "kai": partial(make_package.write, shapes.PACKAGES["kai"]),
        "kai-traits": make_package.write_kai_with_traits,
    }
    for name, write in writers.items():
        folder = made_once(settings.work / name, write)
        results.speed_shares[name] = defaults.shares_of_q8_speed(folder, settings)
        mean = defaults.mean_change(folder, "auto", count, settings)
        results.changes.append(Change(name, "auto", settings.isa, count, mean))
    return results


def measure_gguf(questions: int, settings: Settings, results: Results) -> Results:
    gguf_table.measure_speeds(package_of("kai", settings), settings, results)
    with skipping("gguf on real weights"):
        gguf_table.measure_changes(pulled(REAL_MODEL), math.ceil(questions / 3), settings, results)
    return results


@contextmanager
def skipping(name: str) -> Iterator[None]:
    try:
        yield
    except workloads.UnavailableError as reason:
        print(f"{name}: skipped: {reason}", file=sys.stderr)


def measure_real_distances(settings: Settings, results: Results) -> Results:
    """Random weights hide what outliers do to a number format."""
    with open_field(pulled(REAL_MODEL), "real", settings) as field:
        results.distances[REAL_MODEL] = distances(field, workloads.varied_requests(), every_variant=False)
    return results


def cpu_facts() -> dict[str, str]:
    return dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))


def machine_of(threads: int, isa: str) -> str:
    facts = cpu_facts()
    name = facts.get("model name", "An unnamed CPU")
    name += f" (family {facts['cpu family']}, model {facts['model']})" if "cpu family" in facts else ""
    return f"{name}, {threads} threads, Decisor on {isa}."


def steps_of(arguments: argparse.Namespace, settings: Settings) -> Iterator[tuple[str, Step]]:
    only, questions = arguments.only, arguments.questions
    lesser = [replace(settings, isa=isa) for isa in levels.lesser() if "levels" in only and not arguments.isa]
    if "start27b" in only:  # first, while the most disk is free
        yield "start27b", partial(measure_large_start, settings)
    for shape in arguments.shapes:
        if races := [name for name in RACES[shape] if name in only]:
            yield f"{shape}'s races", partial(apart, partial(race_all, shape, races), settings)
        yield f"{shape} alone", partial(measure_alone, shape, only, settings)
    for level in lesser:
        yield f"races on {level.isa}", partial(apart, partial(race_all, "kai", ROWS), level)
    if "ladder" in only:
        yield "ladder", partial(measure_ladder, questions, settings)
    for level in [settings, *lesser] if "fidelity" in only else []:
        yield f"fidelity on {level.isa}", partial(measure_fidelity, questions, level)
    if "distance" in only:
        yield "distance", partial(apart, measure_real_distances, settings)
    if "gguf" in only:
        yield "gguf", partial(apart, partial(measure_gguf, questions), settings)


def parse_arguments(cores: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*workloads.TITLES, *OTHERS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--threads", type=int, default=cores, choices=range(1, cores + 1), metavar="N")
    parser.add_argument("--isa", help="one instruction set, to which the peers are held too (default: all)")
    parser.add_argument("--questions", type=int, default=120, metavar="N", help="for fidelity; slow models get a third")
    parser.add_argument("--work", type=Path, default=checkout.BUILD / "peers")
    return parser.parse_args()


def main() -> None:
    start = time.perf_counter()
    cores = sorted(os.sched_getaffinity(0))
    arguments = parse_arguments(len(cores))
    has_bf16 = any("bf16" in value for value in cpu_facts().values())
    settings = Settings(arguments.threads, arguments.isa or levels.best(), arguments.work, has_bf16)
    os.sched_setaffinity(0, cores[: settings.threads])
    transformers.logging.get_logger().setLevel(logging.ERROR)
    settings.work.mkdir(parents=True, exist_ok=True)

    results = Results(machine_of(settings.threads, settings.isa), settings.isa)
    for name, step in steps_of(arguments, settings):
        print(f"{name}, at {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
        with skipping(name):
            results = step(results)
        (settings.work / "report.md").write_text(report.markdown(results), encoding="utf-8")
        if all(("kai", workload) in results.races for workload in chart.WORKLOADS):
            (settings.work / "speed.svg").write_text(chart.svg(results), encoding="utf-8")

    text = f"{report.markdown(results)}\nThe run took {(time.perf_counter() - start) / 60:.0f} minutes.\n"
    (settings.work / "report.md").write_text(text, encoding="utf-8")
    print(text, end="")


if __name__ == "__main__":
    main()
