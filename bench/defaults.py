"""How the default precision fares: its distance from f32, and what it costs where it must widen some layers."""

import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

import checkout
import fidelity
import workloads
from contenders import Settings
from library import NO_CACHE, Model
from probabilities import Probabilities, largest_difference
from reference.prompts import load_prompts

ROUNDS = 9


def open_model(folder: Path, precision: str, settings: Settings) -> "closing[Model]":
    library = checkout.BUILD / "libdecisor.so"
    return closing(Model(library, str(folder), precision, settings.isa, settings.threads, NO_CACHE))


def exact_answers(
    model_path: Path, count: int, settings: Settings, kept: Path
) -> tuple[fidelity.Drawn, list[Probabilities]]:
    """That many recorded questions, and their answers at f32, which are kept in a file."""
    recorded = checkout.find_data("requests")
    if not recorded:
        raise workloads.UnavailableError("DECISOR_DATA names no folder that holds requests")
    drawn = fidelity.draw(recorded, count, seed=0, single_questions=True)
    with open_model(model_path, "f32", settings) as model:
        return drawn, fidelity.answer_at_f32(model, drawn, kept)


def mean_change(folder: Path, precision: str, count: int, settings: Settings) -> float:
    drawn, exact = exact_answers(folder, count, settings, settings.work / "f32-answers.json")
    with open_model(folder, precision, settings) as model:
        answers = [fidelity.ask_single(model, request) for _, request in drawn]
    change = statistics.mean(map(largest_difference, exact, answers))
    print(f"  fidelity: {folder.name}: {settings.isa}: {precision}: {change:.4f}", file=sys.stderr, flush=True)
    return change


def shares_of_q8_speed(folder: Path, settings: Settings) -> list[float]:
    """By round, at 512 tokens."""
    (request,) = workloads.requests_of("row512", load_prompts(folder))

    def seconds(model: Model) -> float:
        start = time.perf_counter()
        model.ask(request)
        return time.perf_counter() - start

    with open_model(folder, "q8", settings) as plain, open_model(folder, "auto", settings) as default:
        return [seconds(plain) / seconds(default) for _ in range(ROUNDS)]
