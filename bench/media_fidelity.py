"""Holds a Decision 3.0 package's answers about text, images and videos to Transformers, through `ask` and `serve`.

The two must give the same bytes, and f32 must match Transformers in FP32. Any other precision may be at most twice as
far from f32 as a peer is that has 8-bit weights in groups of 32 and exact activations. A distance is the mean of each
question's largest probability difference. The exit status is 1 when a limit is missed.
"""

import argparse
import hashlib
import http.client
import json
import math
import random
import statistics
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import program
import torch
from probabilities import Probabilities, largest_difference, probabilities_of
from reference.decision3 import Decision3Runner
from reference.json_files import JsonObject, read_json, write_json
from reference.manifest import MANIFEST, READOUT, hash_file
from reference.sample_media import image_url, video_url
from torch.nn import functional

KINDS = ["text", "image", "video"]
PEER_GROUP = 32
PEER_FACTOR = 2

FACTS = [
    "The order arrived two days late.",
    "One corner of the box was crushed.",
    "The customer has kept the receipt.",
    "A replacement lamp costs 49.90 euros.",
    "Nobody answered the door on Tuesday.",
    "The invoice lists three items, but only two came.",
    "This is the second complaint since March.",
    "The driver left a note at the gate.",
    "Support promised to call back by noon.",
    "The card was charged twice.",
]
# A question with more options has a steadier largest difference, which matters in so small a sample.
QUESTIONS = {
    "route": {
        "type": "choice",
        "instructions": "Which team should handle this?",
        "criteria": dict.fromkeys(["returns", "billing", "delivery", "repairs", "legal", "sales"]),
    },
    "damaged": {"type": "noul", "instructions": "Is anything damaged?"},
    "urgency": {
        "type": "score",
        "instructions": "How urgent is it?",
        "criteria": ["Never", "This month", "This week", "Today", "Now"],
    },
}

Answers = list[dict[str, Probabilities]]  # for each request, by question
Differences = dict[str, list[float]]  # for each kind and for "all", one a question


@dataclass(frozen=True)
class Case:
    kind: str
    request: JsonObject


def make_case(kind: str, seed: int) -> Case:
    state = " ".join(random.Random(f"{kind} {seed}").sample(FACTS, 6 if kind == "text" else 1))
    request: JsonObject = {"state": state, "questions": QUESTIONS}
    if kind == "image":
        request["images"] = [image_url(["png", "jpeg", "webp"][seed % 3], 330, 250, seed)]
    if kind == "video":
        request["videos"] = [video_url(200, 150, frames=24, fps=8, seed=seed)]
    return Case(kind, request)


def round_projections(model: torch.nn.Module) -> None:
    """Makes the peer: every linear layer's weights get 8 bits, with a scale for each group of inputs."""
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            weights, inputs = module.weight.detach(), module.in_features
            groups = functional.pad(weights, (0, -inputs % PEER_GROUP)).reshape(len(weights), -1, PEER_GROUP)
            scales = (groups.abs().amax(-1, keepdim=True) / 127).clamp(min=torch.finfo(weights.dtype).tiny)
            weights.copy_(((groups / scales).round() * scales).flatten(1)[:, :inputs])


def ask_transformers(folder: Path, cases: list[Case], cache: Path | None) -> tuple[Answers, Answers]:
    """The answers in FP32, and the peer's. A cache that was made for another package or other requests is replaced."""
    key = hashlib.sha256(json.dumps([hash_file(folder / MANIFEST), [case.request for case in cases]]).encode())
    known = read_json(cache) if cache and cache.exists() else {}
    if known.get("key") != key.hexdigest():
        runner = Decision3Runner(folder)
        known = {"key": key.hexdigest(), "fp32": [runner.answer(case.request).probabilities for case in cases]}
        round_projections(runner.model)
        known["peer"] = [runner.answer(case.request).probabilities for case in cases]
        if cache:
            write_json(cache, known)
    return known["fp32"], known["peer"]


def ask_decisor(arguments: argparse.Namespace, precision: str, cases: list[Case]) -> tuple[Answers, bool]:
    """The answers of `ask`, and whether the server's are the same bytes."""
    facts = json.loads(program.output_of([*program.command_line(arguments, "inspect", precision), "--json"]))
    print(f"\n{precision} ran as {facts['precision']} ({facts['isa']})", flush=True)

    bodies = [json.dumps(case.request).encode() for case in cases]
    command = [*program.command_line(arguments, "ask", precision), "--request", "-", "--json"]
    asked = [program.output_of(command, body).removesuffix(b"\n") for body in bodies]
    same = 0
    with program.serve(arguments, precision) as port, closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
        for body, expected in zip(bodies, asked, strict=True):
            program.post(client, body)
            same += program.read_answer(client.getresponse()) == expected
    print(f"  the same bytes from ask and serve: {same} of {len(cases)} responses")

    responses = [json.loads(text)["answers"] for text in asked]
    answers = [{name: probabilities_of(answer) for name, answer in response.items()} for response in responses]
    return answers, same == len(cases)


def differences_between(cases: list[Case], expected: Answers, actual: Answers) -> Differences:
    differences: Differences = {kind: [] for kind in [*KINDS, "all"]}
    for case, wanted, found in zip(cases, expected, actual, strict=True):
        values = [largest_difference(wanted[name], found[name]) for name in wanted]
        differences[case.kind] += values
        differences["all"] += values
    return differences


def check_f32(differences: Differences, limit: float) -> bool:
    print(f"  largest probability difference from Transformers (limit {limit:g})")
    for kind, values in differences.items():
        print(f"  {kind:6} {max(values):.2e}")
    return max(differences["all"]) <= limit


def check_against_peer(own: Differences, peer: Differences) -> bool:
    print(f"  distance from f32, beside the peer's (limit {PEER_FACTOR}x)")
    print(f"  {'':6} questions     mean      max  peer mean  peer max  ratio")
    passed = True
    for kind, values in own.items():
        mean, peer_mean = statistics.mean(values), statistics.mean(peer[kind])
        ratio = mean / peer_mean if peer_mean else math.inf
        figures = f"{mean:8.5f} {max(values):8.5f} {peer_mean:10.5f} {max(peer[kind]):9.5f}"
        print(f"  {kind:6} {len(values):9} {figures} {ratio:5.2f}x")
        passed &= mean <= PEER_FACTOR * peer_mean
    return passed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    program.add_options(parser)
    parser.add_argument("--precision", nargs="+", default=["auto"], help="those to compare with f32 (default: auto)")
    parser.add_argument("--threads", type=int, help="Decisor's threads (default: all cores)")
    parser.add_argument("-n", "--count", type=int, default=3, help="requests of each kind, with three questions each")
    parser.add_argument("--limit", type=float, default=1e-3, help="for f32's largest difference")
    parser.add_argument("--cache", type=Path, metavar="FILE", help="keeps Transformers' answers for the next run")
    arguments = program.parse_arguments(parser)
    if arguments.count < 1:
        parser.error("--count must be at least 1")
    if not all((arguments.model / name).is_file() for name in (READOUT, MANIFEST)):
        parser.error(f"{arguments.model} is not a Decision 3.0 package; make one with bench/make_package.py d3-edge")
    if arguments.cache and not arguments.cache.parent.is_dir():
        parser.error(f"--cache: the folder {arguments.cache.parent} does not exist")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cases = [make_case(kind, seed) for kind in KINDS for seed in range(arguments.count)]
    reference, peer = ask_transformers(arguments.model, cases, arguments.cache)
    tops = [max(probabilities.values()) for answers in reference for probabilities in answers.values()]
    print(f"{arguments.model.name}: {len(cases)} requests, {len(tops)} questions")
    print(f"top probabilities: median {statistics.median(tops):.2f}, from {min(tops):.2f} to {max(tops):.2f}")

    exact, is_same = ask_decisor(arguments, "f32", cases)
    outcomes = [is_same, check_f32(differences_between(cases, reference, exact), arguments.limit)]
    peer_differences = differences_between(cases, reference, peer)
    for precision in arguments.precision:
        answers, is_same = ask_decisor(arguments, precision, cases)
        outcomes += [is_same, check_against_peer(differences_between(cases, exact, answers), peer_differences)]
    print("\npassed" if all(outcomes) else "\nFAILED")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
