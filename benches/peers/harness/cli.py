"""Builds the contestants, runs them in turn against real Kafka and prints the table."""

import argparse
import dataclasses
import json
import shlex
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from . import kafka
from .build_cost import build_cost
from .chart import chart
from .checks import CHECKS, Effort, Finding
from .contestants import CONTESTANTS, OURS, Contestant, find, program_of
from .plan import ROWS, Cluster
from .programs import CACHE, build
from .race import FAILURES, race, warm_broker
from .results import Result, load, standings
from .table import cell, table

ALL_CHECKS = (*CHECKS, "build")


def names_among(known: Collection[str], key: Callable[[str], str] = str) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(known) if text == "all" else [name for name in dict.fromkeys(text.split(",")) if name]
        if unknown := [name for name in names if key(name) not in known]:
            raise argparse.ArgumentTypeError(f"no {unknown[0]!r}; there are {', '.join(known)}")
        return names

    return parse


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    peers = names_among(CONTESTANTS, program_of)
    add("--peers", type=peers, default="all", help=f"PEER or PEER:API; default: {', '.join(CONTESTANTS)}")
    add("--add", action="append", default=[], metavar="NAME=COMMAND", help="one more contestant")
    add("--rows", type=names_among(ROWS), default="all", help=f"default: {', '.join(ROWS)}")
    add("--check", type=names_among(ALL_CHECKS), help=f"instead of rows: all, or {', '.join(ALL_CHECKS)}")
    add("--rounds", type=int, default=3, help="runs of each contestant in each row; default: %(default)s")
    add("--scale", type=float, default=1, help="multiplies the work; 0.01 makes a smoke test")
    add("--warm", type=int, default=20, help="seconds of commits to warm each broker; default: %(default)s")
    add("--port", type=int, help="the broker's, with its controller on PORT+50; default: a free one")
    add("--no-build", action="store_true", help="use the programs as they were last built")
    add("--build-only", action="store_true", help="build the programs, and run nothing")
    add("--require-targets", action="store_true", help="fail if a target is missed")
    add("--table", nargs="+", type=Path, metavar="FILE", help="run nothing, and use earlier results")
    add("--chart", type=Path, metavar="SVG", help="also draw the rows of --rows")
    flags = parser.parse_args()
    if flags.rounds < 1 or not 0 <= flags.warm <= 100 or not 0 < flags.scale <= 100:
        parser.error("--rounds must be at least 1, --warm from 0 to 100, and --scale above 0 and at most 100")
    if not all(added.partition("=")[2].strip() for added in flags.add):
        parser.error("--add takes NAME=COMMAND")
    if flags.check == [] or (flags.check and (flags.table or flags.chart or flags.build_only)):
        parser.error("--check needs a name, and does not go with --table, --chart or --build-only")
    return flags


def build_all(flags: argparse.Namespace, programs: Iterable[str]) -> None:
    for program in () if flags.no_build else dict.fromkeys([*programs, "floor", "kafka"]):
        build(program)


def compete(flags: argparse.Namespace) -> Iterator[Result]:
    rows = {name: ROWS[name].scaled(flags.scale) for name in flags.rows}
    contestants = {name: find(name) for name in flags.peers if any(map(find(name).enters, rows.values()))}
    programs = [*map(program_of, contestants), *("proxy" for row in rows.values() if row.round_trip_ms)]
    for name, _, command in (added.partition("=") for added in flags.add):
        contestants[name] = Contestant(tuple(shlex.split(command)), enters=lambda _: True)
    rows = {name: row for name, row in rows.items() if any(it.enters(row) for it in contestants.values())}
    if not rows:
        raise ValueError("none of these contestants enters any of these rows")
    build_all(flags, programs)
    for cluster in () if flags.build_only else dict.fromkeys(row.cluster for row in rows.values()):
        with kafka.start(cluster, flags.port) as running:
            warm_broker(running, round(flags.warm * min(flags.scale, 1)))
            here = {name: row for name, row in rows.items() if row.cluster == cluster}
            yield from race(running, here, contestants, flags.rounds)


def record(flags: argparse.Namespace) -> list[Result]:
    results: list[Result] = []
    path = CACHE / time.strftime("results-%Y%m%d-%H%M%S.jsonl")
    for result in compete(flags):
        if not results:
            print("Results go to", path, file=sys.stderr)
        results.append(result)
        with path.open("a") as file:
            print(json.dumps(dataclasses.asdict(result)), file=file)
        print(result.row, result.contestant, result.error or cell(result.row, [result]), file=sys.stderr)
    return results


def compare(flags: argparse.Namespace) -> bool:
    results = [result for path in flags.table for result in load(path)] if flags.table else record(flags)
    if flags.build_only:
        return True
    results = [result for result in results if result.row in flags.rows]
    print(table(results))
    if flags.chart:
        flags.chart.write_text(chart(results), encoding="utf-8")
    has_passed = all(result.error is None for result in results)
    if flags.require_targets:
        targets = [it for row in ROWS for it in standings(results, row) if it.target]
        if not targets:
            raise ValueError(f"no target was measured: that takes {OURS}, a peer and a row with a target")
        has_passed &= all(it.is_met for it in targets)
    return has_passed


def findings(flags: argparse.Namespace) -> Iterator[Finding]:
    if on_kafka := [CHECKS[name] for name in flags.check if name in CHECKS]:
        build_all(flags, [OURS])
        with kafka.start(Cluster(), flags.port) as running:
            for check in on_kafka:
                yield from check(running, Effort(flags.scale, flags.rounds))
    if "build" in flags.check:
        yield from build_cost(flags.peers)


def check_limits(flags: argparse.Namespace) -> bool:
    has_passed = True
    for finding in findings(flags):
        print(finding, flush=True)
        has_passed &= not finding.is_missed
    return has_passed


def main() -> int:
    flags = parse_flags()
    # An exception unwinds to where the broker is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        CACHE.mkdir(parents=True, exist_ok=True)
        return 0 if (check_limits if flags.check else compare)(flags) else 1
    except KeyboardInterrupt:
        return 130
    except FAILURES as error:
        print(f"run: {error}", file=sys.stderr)
        return 1
