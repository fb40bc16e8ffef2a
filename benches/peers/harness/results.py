"""Results, their file, and how this client stands against the best peer."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .contestants import OUR_BUILDS, OURS, RIVALS, program_of
from .plan import BUILD_TARGETS, LATENCY, ROWS, START_UP, THROUGHPUT, Figures, Metric


@dataclass(frozen=True)
class Result:
    row: str
    contestant: str
    load: float
    figures: Figures = field(default_factory=dict)
    error: str | None = None


def load(path: Path) -> list[Result]:
    try:
        return [Result(**json.loads(line)) for line in path.read_text().splitlines()]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} does not hold results: {error}") from error


def samples(results: list[Result], row: str, metric: Metric) -> dict[str, list[float]]:
    """Each contestant's figure from each of its good runs."""
    found: dict[str, list[float]] = {}
    for result in results:
        if result.row == row and result.error is None:
            found.setdefault(result.contestant, []).append(metric.of(result.figures))
    return found


def medians(results: list[Result], row: str) -> dict[str, float]:
    return {name: statistics.median(runs) for name, runs in samples(results, row, ROWS[row].metric).items()}


@dataclass(frozen=True)
class Standing:
    """One build of this client against the best peer of one row."""

    build: str
    peer: str
    advantage: float
    target: float | None
    # With a failed run of this build or of a peer, the advantage may be over the wrong figure.
    is_complete: bool

    @property
    def is_met(self) -> bool:
        return self.is_complete and self.advantage >= (self.target or 0)


def standings(results: list[Result], row: str) -> list[Standing]:
    figures, metric = medians(results, row), ROWS[row].metric
    peers = [name for name in figures if program_of(name) in RIVALS]
    if not peers:
        return []
    best = (max if metric.is_rate else min)(peers, key=figures.__getitem__)
    failed = {program_of(it.contestant) for it in results if it.row == row and it.error is not None}
    return [
        Standing(
            build,
            best,
            metric.advantage(figures[build], figures[best]),
            _target(row, build),
            is_complete=failed.isdisjoint({build, *RIVALS}),
        )
        for build in OUR_BUILDS
        if build in figures
    ]


def _target(row: str, build: str) -> float | None:
    return ROWS[row].target if build == OURS else BUILD_TARGETS.get((row, build))


def losses(results: list[Result], row: str) -> Iterator[str]:
    """Where a peer had more throughput, or less median latency, than this client."""
    if ROWS[row].metric is START_UP:
        return
    # A fixed rate leaves no throughput to compare.
    for metric in (LATENCY,) if "rate" in ROWS[row].options else (THROUGHPUT, LATENCY):
        # Zero stands for a latency that the workload does not report.
        runs = {name: found for name, found in samples(results, row, metric).items() if all(found)}
        for peer in (name for name in runs if program_of(name) in RIVALS and OURS in runs):
            theirs, ours = statistics.median(runs[peer]), statistics.median(runs[OURS])
            if metric.advantage(ours, theirs) < 1:
                overlap = any(metric.advantage(a, b) >= 1 for a in runs[OURS] for b in runs[peer])
                noise = ", but their runs overlap" if overlap else ""
                yield f"{row}: {peer} has {theirs:,.2f} against {ours:,.2f} ({metric.unit}){noise}"
