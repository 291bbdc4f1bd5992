"""Times Decisor against Transformers, in turns on the same cores, and reports Decisor's peak memory.

Transformers runs in FP32 and BF16, a row at a time and as a padded batch per request; its fastest mode counts. Its
vision tower runs once per request. Both sides' times include tokenizing and decoding media, and exclude loading.
Decisor answers each round in a new process, with its caches off. --isa binds only Decisor.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import program
import torch
import workloads
from reference.decision3 import Decision3Prompts, Decision3Runner, has_tower
from reference.json_files import JsonObject
from reference.prompts import load_prompts
from reference.runner import Runner, load_runner

PEER_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
# A peer mode is dropped once it is this many times slower than the best: on one request, then on whole rounds.
TRIAL_CUTOFF = 1.5
ROUND_CUTOFF = 1.3

Peer = Runner | Decision3Runner


@dataclass
class PeerMode:
    name: str
    runner: Peer
    batched: bool
    seconds: list[float] = field(default_factory=list)

    def time(self, requests: list[JsonObject]) -> float:
        start = time.perf_counter()
        for request in requests:
            self.runner.answer(request, batched=self.batched)
        return time.perf_counter() - start


def run_decisor(arguments: argparse.Namespace, requests: list[JsonObject]) -> JsonObject:
    """One `decisor bench` process, which warms up and then answers the requests once."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "requests.jsonl")
        path.write_text("".join(json.dumps(request) + "\n" for request in requests), encoding="utf-8")
        command = program.command_line(arguments, "bench", arguments.precision)
        command += ["--requests", str(path), "--runs", "1", "--json"]
        # Linux hands a process's peak memory down through fork and exec, so let a small shell do the forking.
        report: JsonObject = json.loads(program.output_of(["sh", "-c", '"$@"; exit', "sh", *command]))
    return report


def keep_fast_modes(modes: list[PeerMode], seconds: list[float], cutoff: float) -> list[PeerMode]:
    kept = []
    for mode, taken in zip(modes, seconds, strict=True):
        if taken <= cutoff * min(seconds):
            kept.append(mode)
        else:
            print(f"  dropped {mode.name}: {taken / min(seconds):.2f}x the time of the fastest peer mode")
    return kept


def choose_peer_modes(runners: dict[str, Peer], workload: workloads.Workload) -> list[PeerMode]:
    modes = [PeerMode(f"{dtype} rows", runner, batched=False) for dtype, runner in runners.items()]
    if any(len(request["questions"]) > 1 for request in workload.requests):
        modes += [PeerMode(f"{dtype} batch", runner, batched=True) for dtype, runner in runners.items()]
    # The faster of two tries, since the first also pages in weights and compiles kernels.
    trials = [min(mode.time(workload.requests[:1]) for _ in range(2)) for mode in modes]
    return keep_fast_modes(modes, trials, TRIAL_CUTOFF)


def print_times(name: str, seconds: list[float], tokens: int) -> None:
    median = statistics.median(seconds)
    print(f"  {name:24} {median:8.3f} s  ({min(seconds):.3f} to {max(seconds):.3f})  {tokens / median:8,.0f} tokens/s")


def measure(arguments: argparse.Namespace, runners: dict[str, Peer], workload: workloads.Workload) -> None:
    print(f"\n{workload.name}: {len(workload.requests)} request(s), {workload.input_tokens:,} input tokens")
    modes = choose_peer_modes(runners, workload) if workload.has_peer else []
    seconds = []
    peak_bytes = 0
    for _ in range(arguments.rounds if workload.has_peer else 1):
        report = run_decisor(arguments, workload.requests)
        (result,) = report["workloads"]
        if result["input_tokens"] != workload.input_tokens:
            sys.exit(f"{workload.name}: Decisor counts {result['input_tokens']:,} input tokens, so the work differs")
        seconds += result["seconds"]
        peak_bytes = max(peak_bytes, report["peak_memory_bytes"])
        for mode in modes:
            mode.seconds.append(mode.time(workload.requests))
        modes = keep_fast_modes(modes, [min(mode.seconds) for mode in modes], ROUND_CUTOFF)

    print_times("Decisor", seconds, workload.input_tokens)
    for mode in modes:
        print_times(f"Transformers {mode.name}", mode.seconds, workload.input_tokens)
    if modes:
        best = min(modes, key=lambda mode: statistics.median(mode.seconds))
        ratio = statistics.median(best.seconds) / statistics.median(seconds)
        ratios = [peer / own for peer, own in zip(best.seconds, seconds, strict=True)]
        print(f"  speed-up over {best.name}: {ratio:.2f}x  ({min(ratios):.2f} to {max(ratios):.2f} by round)")
    print(f"  Decisor's peak memory: {peak_bytes / 1e6:,.0f} MB")


def parse_arguments(cores: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    program.add_options(parser)
    parser.add_argument("--workloads", nargs="+", choices=workloads.NAMES, help="default: those that suit the model")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=cores, help="both sides are pinned to this many cores")
    parser.add_argument("--precision", default="q8")
    parser.add_argument("--sample-size", type=int, metavar="N", help="time only N requests of the sample")
    arguments = program.parse_arguments(parser)
    if not 1 <= arguments.threads <= cores:
        parser.error(f"--threads must be from 1 to {cores}, the cores that this process may use")
    if arguments.rounds < 1 or (arguments.sample_size is not None and arguments.sample_size < 1):
        parser.error("--rounds and --sample-size must be at least 1")
    return arguments


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    arguments = parse_arguments(len(cores))
    os.sched_setaffinity(0, cores[: arguments.threads])
    torch.set_num_threads(arguments.threads)

    # This first process may have to pack the weights, so neither its time nor its memory counts.
    first = run_decisor(arguments, [{"state": "", "questions": {"ready": {"type": "noul", "instructions": "Ready?"}}}])
    print(f"{first['model']} on {first['threads']} thread(s); medians of {arguments.rounds} round(s), with the range")
    print(f"Decisor {first['precision']} ({first['isa']}); PyTorch {torch.__version__}")

    reads_media = has_tower(arguments.model)
    prompts = Decision3Prompts(arguments.model) if reads_media else load_prompts(arguments.model)
    load_peer = Decision3Runner if reads_media else load_runner
    runners: dict[str, Peer] = {}
    for name in arguments.workloads or (workloads.TOWER_DEFAULTS if reads_media else workloads.TEXT_DEFAULTS):
        try:
            workload = workloads.make_workload(name, prompts, arguments.sample_size)
        except workloads.UnavailableError as reason:
            print(f"\n{name}: skipped: {reason}")
            continue
        if workload.has_peer and not runners:
            runners = {label: load_peer(arguments.model, dtype) for label, dtype in PEER_DTYPES.items()}
        measure(arguments, runners, workload)


if __name__ == "__main__":
    main()
