"""All that one run of the comparison has found."""

from dataclasses import dataclass, field

from alone import Profile
from race import Race

SHAPES = {"kai": "Kai", "eos": "Eos", "d3-edge": "d3-edge"}
REAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGER_REAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@dataclass(frozen=True)
class GgufSpeed:
    seconds: list[float]  # by round
    peer_seconds: list[float]
    file_bytes: int
    peak_bytes: int
    start_seconds: float


@dataclass(frozen=True)
class GgufChanges:
    questions: int
    own: float
    peer: float


@dataclass(frozen=True)
class Change:
    """The mean, from f32."""

    model: str
    precision: str
    isa: str
    questions: int
    mean: float


@dataclass
class Results:
    machine: str
    isa: str
    races: dict[tuple[str, str], Race] = field(default_factory=dict)  # by shape and workload
    level_races: dict[tuple[str, str], Race] = field(default_factory=dict)  # of Kai, by a lesser level and workload
    distances: dict[str, dict[str, float]] = field(default_factory=dict)  # by shape, level or REAL_MODEL, and contender
    profiles: dict[tuple[str, str], list[Profile]] = field(default_factory=dict)  # by shape and workload
    thread_gains: dict[str, list[float]] = field(default_factory=dict)  # by shape
    division_gains: dict[str, dict[int, float]] = field(default_factory=dict)  # by shape and cores
    start_seconds: tuple[float, float] | None = None
    large_start_seconds: float | None = None
    changes: list[Change] = field(default_factory=list)
    speed_shares: dict[str, list[float]] = field(default_factory=dict)  # of `auto` to `q8`, by package
    peak_bytes: dict[str, int] = field(default_factory=dict)  # by workload
    gguf_speeds: dict[str, GgufSpeed] = field(default_factory=dict)  # by the kind of file
    gguf_changes: dict[str, GgufChanges] = field(default_factory=dict)
