"""The speed and memory that Decisor aims for, and whether a run met them."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from contenders import ONNX_RUNTIME, OPENVINO, Bits, Entry
from race import Race, Timing, is_authors_default
from results import REAL_MODEL, SHAPES, Results
from workloads import TITLES

Rivals = Callable[[Entry], bool]


def any_width(peer: Entry) -> bool:
    return peer.bits is not Bits.PER_TENSOR


def shares_prefix(peer: Entry) -> bool:
    return peer.shares_prefix


def is_openvino(peer: Entry) -> bool:
    return peer.engine == OPENVINO


def is_not_openvino(peer: Entry) -> bool:
    return any_width(peer) and not is_openvino(peer)


def is_onnx_runtime(peer: Entry) -> bool:
    return any_width(peer) and peer.engine == ONNX_RUNTIME


# For each workload: the peers whose fastest the default precision is held against, and the speed-up wanted.
ROW_SPEED_UPS: list[tuple[Rivals, float]] = [(is_openvino, 2.3), (is_not_openvino, 3.3)]
ROW_SPEED_UPS_WITHOUT_VNNI: list[tuple[Rivals, float]] = [(any_width, 2.4)]
SPEED_UPS: dict[str, list[tuple[Rivals, float]]] = {
    "row8000": [(is_onnx_runtime, 4)],
    "sample": [(is_authors_default, 4.5), (shares_prefix, 2.2)],
    "questions27": [(is_authors_default, 30), (shares_prefix, 2.2)],
    "state700": [(any_width, 2.6)],
    "image": [(any_width, 2.6)],
}
SHARES_OF_LIMIT = {"kai": 0.75, "eos": 0.65}
LARGEST_CHANGES = {"auto": 0.005, "q4": 0.05}
AUTO_LIMIT = 0.02
GGUF_SPEED_UPS = {"Q8_0": 3.5, "Q4_K_M": 2.5}


@dataclass(frozen=True)
class Verdict:
    what: str
    against: str
    measured: str
    wanted: str
    is_met: bool


def speed_up(own: Timing, peer: Timing) -> str:
    """The ratio of the medians, and the range of the rounds' own ratios."""
    ratios = [peer.seconds[min(turn, len(peer.seconds) - 1)] / seconds for turn, seconds in enumerate(own.seconds)]
    return f"{peer.median / own.median:.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"


def verdicts(results: Results) -> Iterator[Verdict]:
    yield from _of_fidelity(results)
    for (shape, _), race in results.races.items():
        yield from _of_race(SHAPES[shape], race, results.isa)
    for (isa, _), race in results.level_races.items():
        yield from _of_race(f"Kai on `{isa}`", race, isa)
    yield from _of_profiles(results)
    yield from _of_start(results)
    yield from _of_gguf(results)


def lower(title: str) -> str:
    return title[0].lower() + title[1:]


def _of_fidelity(results: Results) -> Iterator[Verdict]:
    for change in results.changes:
        wanted = AUTO_LIMIT if change.model in results.speed_shares else LARGEST_CHANGES[change.precision]
        what = f"{change.model} at `{change.precision}` on `{change.isa}`: mean change, {change.questions} questions"
        yield Verdict(what, "`f32`", f"{change.mean:.4f}", str(wanted), change.mean <= wanted)
    for model, shares in results.speed_shares.items():
        share = statistics.median(shares)
        measured = f"{share:.0%} ({min(shares):.0%}–{max(shares):.0%})"
        yield Verdict(f"{model} at `auto`: speed at 512 tokens", "`q8`", measured, "90%", share >= 0.9)


def _of_race(shape: str, race: Race, isa: str) -> Iterator[Verdict]:
    of_rows = ROW_SPEED_UPS_WITHOUT_VNNI if isa in ("avx2", "avx512bw") else ROW_SPEED_UPS
    own = race.own("auto")
    for rivals, wanted in SPEED_UPS.get(race.workload, of_rows if race.workload.startswith("row") else []):
        if peer := race.fastest(rivals):
            what, is_met = f"{shape}: {lower(TITLES[race.workload])}", peer.median / own.median >= wanted
            yield Verdict(what, peer.contender.name, speed_up(own, peer), f"{wanted}×", is_met)


def _of_profiles(results: Results) -> Iterator[Verdict]:
    for (shape, workload), runs in results.profiles.items():
        if workload == "row512" and runs[0]["limit"] > 0:
            limit, wanted = statistics.median(run["limit"] for run in runs), SHARES_OF_LIMIT[shape]
            share = statistics.median(run["operations"] / run["seconds"] for run in runs) / limit
            what, against = (
                f"{SHAPES[shape]}: the whole pass at 512 tokens",
                f"The int8 limit, {limit / 1e9:,.0f} GOP/s",
            )
            yield Verdict(what, against, f"{share:.0%}", f"{wanted:.0%}", share >= wanted)
    for shape, gains in results.thread_gains.items():
        gain = statistics.median(gains)
        measured = f"{gain:.2f}× ({min(gains):.2f}–{max(gains):.2f})"
        yield Verdict(f"{SHAPES[shape]}: two threads at 512 tokens", "One thread", measured, "1.85×", gain >= 1.85)
    if "eos" in results.division_gains:
        gain = results.division_gains["eos"][64]
        yield Verdict("Eos: 64 threads, simulated", "One thread", f"{gain:.0f}×", "30×", gain >= 30)


def _of_start(results: Results) -> Iterator[Verdict]:
    if results.start_seconds:
        first, later = results.start_seconds
        yield Verdict("Kai: the first start", "", f"{first:.1f} s", "8 s", first <= 8)
        yield Verdict("Kai: later starts", "", f"{later * 1000:.0f} ms", "28 ms", later <= 0.028)
    if seconds := results.large_start_seconds:
        yield Verdict("d3, 27B at 4 bits: the first start", "", f"{seconds / 60:.1f} min", "5 min", seconds <= 300)
    for workload, limit in (("short", 491), ("row8000", 1000)):
        if peak := results.peak_bytes.get(workload, 0) / 1e6:
            what = f"Kai: peak memory, {lower(TITLES[workload])}"
            yield Verdict(what, "", f"{peak:,.0f} MB", f"{limit:,} MB", peak <= limit)


def _of_gguf(results: Results) -> Iterator[Verdict]:
    for kind, speed in results.gguf_speeds.items():
        own, peer = statistics.median(speed.seconds), statistics.median(speed.peer_seconds)
        ratios = [theirs / ours for ours, theirs in zip(speed.seconds, speed.peer_seconds, strict=True)]
        what, wanted = f"Kai as a {kind} GGUF", GGUF_SPEED_UPS[kind]
        measured = f"{peer / own:.2f}× ({min(ratios):.2f}–{max(ratios):.2f}); {own:.2f} s"
        yield Verdict(f"{what}: 512 tokens", f"llama.cpp, {peer:.2f} s", measured, f"{wanted}×", peer / own >= wanted)
        size, peak = speed.file_bytes / 1e6, speed.peak_bytes / 1e6
        against, is_met = f"The file, {size:,.0f} MB", peak <= size + 100
        yield Verdict(f"{what}: peak memory", against, f"{peak:,.0f} MB", f"{size + 100:,.0f} MB", is_met)
        start = speed.start_seconds
        yield Verdict(f"{what}: later starts", "", f"{start * 1000:.0f} ms", "50 ms", start <= 0.05)
    for kind, found in results.gguf_changes.items():
        what = f"{REAL_MODEL} as a {kind} GGUF: mean change, {found.questions} questions"
        wanted_change = f"llama.cpp's, {found.peer:.4f}"
        yield Verdict(what, "The file at `f32`", f"{found.own:.4f}", wanted_change, found.own <= found.peer)
