"""Times contenders in turns, within a budget.

Every peer runs the 512-token row. Of those that differ only in a number format of the same width, the fastest goes on
to the 2,048-token row, and those two rows pick each engine's best configuration for the other workloads. A peer that is
clearly behind its like, or has used up its time, sits the later rounds out.
"""

import math
import statistics
import sys
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import workloads
from contenders import DECISOR, ONNX_RUNTIME, TRANSFORMERS, Bits, Contender, Entry, Field
from reference.json_files import JsonObject

ROUNDS = 3
QUICK_ROUNDS = 5  # of a workload that Decisor answers within a second
PEER_SECONDS = 20.0  # after that many on one workload, a peer starts no further round
BEHIND = 1.15  # times the fastest of its like
NEAR = 1.5  # enough to enter the longest race
OUT_OF_REACH = 2
SETTLING_SECONDS = 0.05  # for the last contender's threads to stop spinning

_LONG = ("row8000", "options77", "questions27")
_MANY_ROWS = ("sample", "questions27")


@dataclass
class Timing:
    contender: Entry
    seconds: list[float] = field(default_factory=list)  # by round, for the whole workload
    spent: float = 0.0
    is_scaled: bool = False  # from some of the rows

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Race:
    workload: str
    tokens: int  # of all rows, as if nothing were shared
    timings: list[Timing]

    def own(self, precision: str) -> Timing:
        return next(timing for timing in self.timings if timing.contender.name == f"{DECISOR} {precision}")

    def fastest(self, wanted: Callable[[Entry], bool]) -> Timing | None:
        peers = [timing for timing in self.timings if timing.contender.engine != DECISOR and wanted(timing.contender)]
        return min(peers, key=lambda timing: timing.median, default=None)


def is_authors_default(peer: Entry) -> bool:
    """On a CPU, Decision 2.0's runtime computes in FP32, a row a question."""
    return peer.name == f"{TRANSFORMERS} FP32"


def _width(peer: Entry) -> Bits:
    return Bits.EIGHT if peer.bits is Bits.FLOAT else peer.bits


def _engine(peer: Entry) -> Hashable:
    return peer.engine, peer.bits is Bits.PER_TENSOR


class Track:
    """The races of one model."""

    def __init__(self, contenders: Field) -> None:
        self._field = contenders
        self._by_name = {contender.name: contender for contender in contenders.own + contenders.peers}
        self._races: dict[str, Race] = {}

    def race(self, workload: str) -> Race:
        if workload not in self._races:
            requests = workloads.requests_of(workload, self._field.prompts)
            own = self._field.own if workload.startswith("row") and workload != "row8000" else self._field.own[:1]
            timings = [Timing(contender.entry()) for contender in own + self._entrants(workload)]
            self._run(workload, requests, timings)
            self._races[workload] = Race(workload, self._tokens(requests), timings)
        return self._races[workload]

    def _entrants(self, workload: str) -> list[Contender]:
        peers = self._field.peers
        if workload in ("state700", "image"):
            return peers
        if workload == "row512":
            return [peer for peer in peers if peer.variant != "batched"]
        if workload == "row2048":
            return self._best("row512", lambda peer: (peer.engine, _width(peer)))
        heat = "row2048" if workload in _LONG else "row512"
        if workload == "row8000":
            near = self._best(heat, _engine, NEAR)
            best = [peer for peer in self._best(heat, _engine) if peer in near or peer.engine == ONNX_RUNTIME]
            return [peer for peer in best if peer.bits is not Bits.PER_TENSOR]
        if workload in _MANY_ROWS:
            sharing = self._best(heat, lambda peer: peer.shares_prefix)
            return [p for p in peers if is_authors_default(p) or (p.shares_prefix and p in sharing)]
        best = self._best(heat, _engine)
        if workload == "row128":
            best = self._best(heat, lambda peer: (peer.engine, _width(peer)))
        return best + [peer for peer in peers if peer.variant == "batched" and workload == "example"]

    def _best(self, heat: str, kind: Callable[[Entry], Hashable], reach: float = math.inf) -> list[Contender]:
        """The fastest peer of each kind in that heat, if it was within reach of the fastest of its like."""
        race = self.race(heat)
        best: dict[Hashable, Contender] = {}
        for timing in sorted(race.timings, key=lambda timing: timing.median):
            if timing.contender.engine != DECISOR and timing.median <= reach * _pace(race.timings, timing):
                best.setdefault(kind(timing.contender), self._by_name[timing.contender.name])
        return list(best.values())

    def _tokens(self, requests: list[JsonObject]) -> int:
        return sum(len(row.ids) for request in requests for row in self._field.prompts.encode(request).rows.values())

    def _run(self, workload: str, requests: list[JsonObject], timings: list[Timing]) -> None:
        whole = self._tokens(requests)
        for turn in range(QUICK_ROUNDS):
            if turn >= ROUNDS and timings[0].median > 1:
                break
            for timing in timings:
                if turn > 0 and not _goes_on(workload, timings, timing):
                    continue
                part = requests[turn % ROUNDS :: ROUNDS] if len(requests) > 1 else requests
                if workload in _MANY_ROWS and not timing.contender.shares_prefix:
                    part = [_one_question(request, turn + index) for index, request in enumerate(part)]
                    timing.is_scaled = True
                seconds = _seconds_of(self._by_name[timing.contender.name], part)
                timing.seconds.append(seconds * whole / self._tokens(part))
                timing.spent += seconds
                print(f"  {workload}: {timing.contender.name}: {seconds:.3f} s", file=sys.stderr, flush=True)


def _pace(timings: list[Timing], timing: Timing) -> float:
    """The best time among the peers that a target would weigh this one against."""
    like = {Bits.PER_TENSOR: [Bits.PER_TENSOR], Bits.FOUR: [Bits.FLOAT, Bits.EIGHT, Bits.FOUR]}
    bits = like.get(timing.contender.bits, [Bits.FLOAT, Bits.EIGHT])
    return min(
        min(t.seconds) for t in timings if t.seconds and t.contender.engine != DECISOR and t.contender.bits in bits
    )


def _goes_on(workload: str, timings: list[Timing], timing: Timing) -> bool:
    if timing.is_scaled or workload == "sample":
        return True
    if timing.contender.engine == DECISOR:
        return timing.spent < 3 * PEER_SECONDS
    modes = [other for other in timings if _engine(other.contender) == _engine(timing.contender)]
    is_engines_best = timing is min(modes, key=lambda other: min(other.seconds))
    reach = OUT_OF_REACH if is_engines_best else BEHIND  # one slow round must not put a close engine out
    return timing.spent < PEER_SECONDS and min(timing.seconds) <= reach * _pace(timings, timing)


def _one_question(request: JsonObject, index: int) -> JsonObject:
    questions = list(request["questions"].items())
    return request | {"questions": dict([questions[index % len(questions)]])}


def _seconds_of(contender: Contender, requests: list[JsonObject]) -> float:
    with contender.ready(requests):
        time.sleep(SETTLING_SECONDS)
        start = time.perf_counter()
        for request in requests:
            contender.answer(request)
        return time.perf_counter() - start
