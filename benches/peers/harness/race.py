"""Runs the contestants of each row in turn."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from .contestants import FLOOR, Contestant
from .kafka import Kafka
from .measure import Trial, prepare
from .plan import Row, commits
from .programs import RunError
from .results import Result

FAILURES = (RunError, OSError, ValueError, KeyError, subprocess.SubprocessError)


def warm_broker(kafka: Kafka, seconds: int) -> None:
    """The floor cannot find a coordinator among several nodes, whose rows have few commits anyway."""
    if kafka.cluster.nodes == 1:
        plaintext = replace(kafka, cluster=replace(kafka.cluster, secured=False))
        with prepare(plaintext, replace(commits({}, kafka.cluster), seconds=seconds)) as trial:
            trial.measure(FLOOR)


def race(
    kafka: Kafka, rows: dict[str, Row], contestants: dict[str, Contestant], rounds: int
) -> Iterator[Result]:
    with ExitStack() as cleanup:
        trials = {name: cleanup.enter_context(prepare(kafka, row)) for name, row in rows.items()}
        # An unrecorded run warms the broker's code for each kind of work.
        for name, trial in trials.items():
            if trial.row.workload != "commit-rate":
                first = next(it for it in (FLOOR, *contestants.values()) if it.enters(trial.row))
                _attempt(name, trial, "", first)
        for turn in range(rounds):
            for name, trial in trials.items():
                entrants = [entrant for entrant in contestants.items() if entrant[1].enters(trial.row)]
                # Nobody is always first.
                lead = turn % len(entrants)
                for entrant, contestant in entrants[lead:] + entrants[:lead]:
                    yield _attempt(name, trial, entrant, contestant)


def _attempt(row: str, trial: Trial, name: str, contestant: Contestant) -> Result:
    try:
        figures = trial.measure(contestant)
    except FAILURES as error:
        return Result(row, name, os.getloadavg()[0], error=repr(error))
    return Result(row, name, os.getloadavg()[0], figures)
