"""Builds the contestants, runs them in turn against real Kafka and prints the table."""

import argparse
import dataclasses
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import Bench, RunError
from .plan import COMMITS, ROWS, Row
from .programs import CACHE, Contestant, broker, build_peer
from .table import Result, cell, table

FAILURES = (RunError, OSError, ValueError, KeyError, subprocess.SubprocessError)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers", default="floor,rdkafka,drop-in,kafka-txn", help="PEER or PEER:API; default: %(default)s")
    add("--add", action="append", default=[], metavar="NAME=COMMAND", help="one more contestant")
    add("--rows", default=",".join(ROWS), help="default: %(default)s")
    add("--rounds", type=int, default=3, help="runs of each contestant in each row; default: %(default)s")
    add("--warm", type=int, default=20, help="seconds of commits to warm each broker; default: %(default)s")
    add("--port", type=int, help="the broker's, with its controller on PORT+50; default: a free one")
    add("--table", nargs="+", type=Path, metavar="FILE", help="only print the table of earlier results")
    flags = parser.parse_args()
    flags.rows = list(dict.fromkeys(flags.rows.split(",")))
    if unknown := [row for row in flags.rows if row not in ROWS]:
        parser.error(f"no row {unknown[0]!r}; there are {', '.join(ROWS)}")
    if flags.rounds < 1 or not 0 <= flags.warm <= 100:
        parser.error("--rounds must be at least 1, and --warm from 0 to 100")
    if not all(added.partition("=")[2].strip() for added in flags.add):
        parser.error("--add takes NAME=COMMAND")
    if not flags.peers.strip(",") and not flags.add:
        parser.error("there are no contestants")
    return flags


def compete(flags: argparse.Namespace) -> Iterator[Result]:
    contestants = {name: build_peer(name) for name in flags.peers.split(",") if name}
    for name, _, command in (added.partition("=") for added in flags.add):
        contestants[name] = Contestant(tuple(shlex.split(command)))
    floor = contestants.get("floor") or build_peer("floor")

    for cluster in dict.fromkeys(ROWS[row].cluster for row in flags.rows):
        with broker(cluster, flags.port) as bootstrap:
            bench = Bench(bootstrap, floor)
            warm_up = Row("commit-rate", COMMITS | {"seconds": flags.warm}, cluster)
            bench.measure(floor, bench.prepare("warm-up", warm_up))
            rows = [row for row in flags.rows if ROWS[row].cluster == cluster]
            yield from run_rounds(bench, rows, contestants, flags.rounds)


def run_rounds(
    bench: Bench, rows: list[str], contestants: dict[str, Contestant], rounds: int
) -> Iterator[Result]:
    trials = {row: bench.prepare(row, ROWS[row]) for row in rows}
    # An unrecorded run warms the broker's code for each kind of work.
    for trial in trials.values():
        if trial.row.workload != "commit-rate":
            bench.measure(bench.floor, trial)
    names = list(contestants)
    for _ in range(rounds):
        for row, trial in trials.items():
            for name in names:
                try:
                    figures = bench.measure(contestants[name], trial)
                except FAILURES as error:
                    yield Result(row, name, os.getloadavg()[0], error=repr(error))
                else:
                    yield Result(row, name, os.getloadavg()[0], figures)
        # Nobody is always first.
        names.append(names.pop(0))


def record(flags: argparse.Namespace) -> list[Result]:
    CACHE.mkdir(parents=True, exist_ok=True)
    results, path = [], CACHE / time.strftime("results-%Y%m%d-%H%M%S.jsonl")
    print("Results go to", path, file=sys.stderr)
    with path.open("a") as file:
        for result in compete(flags):
            results.append(result)
            print(json.dumps(dataclasses.asdict(result)), file=file, flush=True)
            print(result.row, result.contestant, result.error or cell(result.row, [result]), file=sys.stderr)
    return results


def load(path: Path) -> list[Result]:
    try:
        return [Result(**json.loads(line)) for line in path.read_text().splitlines()]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} does not hold results: {error}") from error


def main() -> int:
    flags = parse_flags()
    # An exception unwinds to where the broker is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results = [result for path in flags.table for result in load(path)] if flags.table else record(flags)
    except KeyboardInterrupt:
        return 130
    except FAILURES as error:
        print(f"run: {error}", file=sys.stderr)
        return 1
    print(table(results))
    return int(any(result.error is not None for result in results))
