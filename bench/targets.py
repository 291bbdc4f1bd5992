"""The speed and memory that Decisor aims for, and whether a run met them."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from contenders import Bits, Entry
from race import Race, Timing, is_authors_default
from results import SHAPES, Results
from workloads import TITLES

Rivals = Callable[[Entry], bool]


def eight_bits_or_more(peer: Entry) -> bool:
    return peer.bits in (Bits.FLOAT, Bits.EIGHT)


def any_width(peer: Entry) -> bool:
    return peer.bits is not Bits.PER_TENSOR


def shares_prefix(peer: Entry) -> bool:
    return peer.shares_prefix


_ROW: list[tuple[str, Rivals, float]] = [("q8", eight_bits_or_more, 2.2), ("q4", any_width, 2.4)]
# For each workload: Decisor's precision, the peers whose fastest it is held against, and the speed-up wanted.
SPEED_UPS: dict[str, list[tuple[str, Rivals, float]]] = {
    "row128": _ROW,
    "row512": _ROW,
    "row2048": _ROW,
    "row8000": [("q8", any_width, 2.2)],
    "sample": [("q8", is_authors_default, 4.5), ("q8", shares_prefix, 2.2)],
    "questions27": [("q8", is_authors_default, 30), ("q8", shares_prefix, 2.2)],
    "state700": [("q8", any_width, 2.6)],
    "image": [("q8", any_width, 2.6)],
}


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
    for (shape, _), race in results.races.items():
        yield from _of_race(SHAPES[shape], race)
    for (shape, workload), runs in results.profiles.items():
        for part, title, wanted in (("projections", "the projections", 0.75), ("seconds", "the whole pass", 0.55)):
            if workload == "row512" and runs[0]["limit"] > 0:
                limit = statistics.median(run["limit"] for run in runs)
                share = statistics.median(run["operations"] / run[part] for run in runs) / limit
                against = f"The int8 limit, {limit / 1e9:,.0f} GOP/s"
                yield Verdict(
                    f"{SHAPES[shape]}: {title} at 512 tokens", against, f"{share:.0%}", f"{wanted:.0%}", share >= wanted
                )
    for shape, gains in results.thread_gains.items():
        gain = statistics.median(gains)
        measured = f"{gain:.2f}× ({min(gains):.2f}–{max(gains):.2f})"
        yield Verdict(f"{SHAPES[shape]}: two threads at 512 tokens", "One thread", measured, "1.85×", gain >= 1.85)
    if results.start_seconds:
        first, later = results.start_seconds
        yield Verdict("Kai: the first start", "", f"{first:.1f} s", "8 s", first <= 8)
        yield Verdict("Kai: later starts", "", f"{later * 1000:.0f} ms", "100 ms", later <= 0.1)
    for workload, limit in (("short", 600), ("row8000", 1000)):
        if peak := results.peak_bytes.get(workload, 0) / 1e6:
            yield Verdict(
                f"Kai: peak memory, {lower(TITLES[workload])}", "", f"{peak:,.0f} MB", f"{limit:,} MB", peak <= limit
            )


def lower(title: str) -> str:
    return title[0].lower() + title[1:]


def _of_race(shape: str, race: Race) -> Iterator[Verdict]:
    for precision, rivals, wanted in SPEED_UPS.get(race.workload, []):
        own, peer = race.own(precision), race.fastest(rivals)
        if peer:
            what = f"{shape}: {lower(TITLES[race.workload])}" + (", `q4`" if precision == "q4" else "")
            is_met = peer.median / own.median >= wanted
            yield Verdict(what, peer.contender.name, speed_up(own, peer), f"{wanted}×", is_met)
