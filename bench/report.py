"""Writes a run's results as Markdown."""

import statistics
from collections.abc import Iterable, Iterator

from contenders import DECISOR
from race import Race
from results import REAL_MODEL, SHAPES, Results
from targets import lower, speed_up, verdicts
from workloads import TITLES


def markdown(results: Results) -> str:
    sections = [f"# Decisor against its peers\n\n{results.machine}\n"]
    columns = "Engine|Seconds|Range|Rounds|Tokens/s|Decisor's lead|From f32, random weights|From f32, real weights"
    races = [(SHAPES[shape], results.distances[shape], race) for (shape, _), race in results.races.items()]
    races += [(f"Kai on {isa}", results.distances[isa], race) for (isa, _), race in results.level_races.items()]
    for name, distances, race in races:
        title = f"{name}: {lower(TITLES[race.workload])} ({race.tokens:,} tokens in all rows)"
        sections.append(_table(title, columns, _timings(results, distances, race)))
    real = ([name, f"{distance:.4f}"] for name, distance in results.distances.get(REAL_MODEL, {}).items())
    sections.append(_table(f"Distance from f32 on {REAL_MODEL}", "Engine|Mean change", real))
    columns = "Shape|Workload|Seconds|Projections|Attention|DeltaNet|The rest"
    sections.append(_table("Where Decisor's time goes", columns, _profiles(results)))
    division = (
        [SHAPES[shape], str(cores), f"{gain:.1f}×"]
        for shape, gains in results.division_gains.items()
        for cores, gain in gains.items()
    )
    sections.append(_table("How a 512-token row divides (simulated)", "Shape|Cores|Gain at most", division))
    memory = ([TITLES[workload], f"{peak / 1e6:,.0f} MB"] for workload, peak in results.peak_bytes.items())
    sections.append(_table("Peak memory, Kai", "Workload|Memory", memory))
    rows = ([v.what, v.against, v.measured, v.wanted, "yes" if v.is_met else "**no**"] for v in verdicts(results))
    sections.append(_table("Targets", "What|Against|Measured|Wanted|Met", rows))
    return "\n".join(section for section in sections if section)


def _table(title: str, columns: str, rows: Iterable[list[str]]) -> str:
    names = columns.split("|")
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    return f"## {title}\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}\n{''.join(lines)}" if lines else ""


def _timings(results: Results, distances: dict[str, float], race: Race) -> Iterator[list[str]]:
    for timing in sorted(race.timings, key=lambda timing: timing.median):
        contender, seconds = timing.contender, timing.seconds
        random = distances.get(contender.name)
        real = results.distances.get(REAL_MODEL, {}).get(f"{contender.engine} {contender.mode}")
        yield [
            contender.name + (" (some rows timed, and scaled)" if timing.is_scaled else ""),
            f"{timing.median:.3f}",
            f"{min(seconds):.3f}–{max(seconds):.3f}",
            str(len(seconds)),
            f"{race.tokens / timing.median:,.0f}",
            "" if contender.engine == DECISOR else speed_up(race.own("auto"), timing),
            *("" if distance is None else f"{distance:.3f}" for distance in (random, real)),
        ]


def _profiles(results: Results) -> Iterator[list[str]]:
    for (shape, workload), runs in results.profiles.items():
        total = sum(run["seconds"] for run in runs)
        shares = [sum(run[part] for run in runs) / total for part in ("projections", "attention", "delta")]
        seconds = statistics.median(run["seconds"] for run in runs)
        yield [SHAPES[shape], TITLES[workload], f"{seconds:.2f}", *(f"{s:.0%}" for s in [*shares, 1 - sum(shares)])]
