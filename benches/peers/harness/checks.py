"""Limits that this client must keep, whatever its peers do."""

import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .contestants import CONTESTANTS, FLOOR, OURS
from .kafka import Kafka
from .measure import Trial, prepare
from .plan import CPU, ROWS, Figures, Row
from .programs import CACHE, RunError
from .watch import watch

MB = 1 << 20
# What the process may use beside its buffers.
OVERHEAD_MB = 16
# Medians that differ by less than this factor count as the same.
NOISE = 1.25
IDLE_PERCENT = 0.1
SOAK_S = 1800
SOAK_RATE = 10_000
SOAK_SAMPLES = 120
# The allocator's own drift.
SOAK_SLACK_MB = 1
ROLES = {"producer": "watched-produce", "consumer": "watched-consume", "pipeline": "watched-copy"}


@dataclass(frozen=True)
class Finding:
    subject: str
    figure: float
    limit: float
    unit: str

    @property
    def is_missed(self) -> bool:
        return self.figure > self.limit

    def __str__(self) -> str:
        verdict = "MISSED" if self.is_missed else "ok"
        return f"{verdict:6} {self.subject}: {self.figure:.4g} {self.unit}, limit {self.limit:.4g}"


@dataclass(frozen=True)
class Effort:
    scale: float
    rounds: int


def _with_budget(row: Row, megabytes: int) -> Row:
    return replace(row, options={**row.options, "buffer-bytes": megabytes * MB})


def _memory_mb(trial: Trial, kilobytes: float) -> float:
    """Less the corpus, which a producing contestant holds."""
    return kilobytes / 1024 - (0 if trial.row.reads else trial.corpus.path.stat().st_size / MB)


def _compare(trials: list[Trial], rounds: int) -> list[Figures]:
    """The medians of interleaved runs, after a round that warms the broker."""
    runs = [[trial.measure(CONTESTANTS[OURS]) for trial in trials] for _ in range(rounds + 1)][1:]
    return [
        {name: statistics.median(run[name] for run in column) for name in column[0]}
        for column in zip(*runs, strict=True)
    ]


def records(kafka: Kafka, effort: Effort) -> Iterator[Finding]:
    for name in ("produce", "consume", "copy"):
        # Small buffers, so that how full they happen to get cannot pass for growth.
        row = _with_budget(ROWS[name].scaled(effort.scale), 8)
        with prepare(kafka, row) as few, prepare(kafka, replace(row, records=row.records * 10)) as many:
            base, tenfold = _compare([few, many], effort.rounds)
        subject = f"{name} of {many.row.records:,} records"
        yield Finding(
            f"{subject} (at a tenth: {CPU.of(base):.0f})", CPU.of(tenfold), CPU.of(base) * NOISE, CPU.unit
        )
        peak, base_peak = _memory_mb(many, tenfold["rss_kb"]), _memory_mb(few, base["rss_kb"])
        yield Finding(f"{subject} (at a tenth: {base_peak:.0f})", peak, base_peak * NOISE, "MB")


def partitions(kafka: Kafka, effort: Effort) -> Iterator[Finding]:
    budget, count = 64, max(round(500 * effort.scale), 10)
    for name in ("produce", "consume"):
        row = _with_budget(ROWS[name].scaled(effort.scale), budget)
        with (
            prepare(kafka, replace(row, partitions=count), aborts=False) as few,
            prepare(kafka, replace(row, partitions=count * 10), aborts=False) as many,
        ):
            base, tenfold = _compare([few, many], effort.rounds)
            if few.input and many.input:
                base["batches"], tenfold["batches"] = few.input.read().batches, many.input.read().batches
        subject, growth = f"{name} on {count * 10:,} partitions", tenfold["batches"] / base["batches"]
        yield Finding(subject, _memory_mb(many, tenfold["rss_kb"]), budget + OVERHEAD_MB, "MB")
        subject += f" (on {count}: {CPU.of(base):.0f}; {growth:.2f} times the batches)"
        yield Finding(subject, CPU.of(tenfold), CPU.of(base) * max(growth, 1) * NOISE, CPU.unit)


def idle(kafka: Kafka, effort: Effort) -> Iterator[Finding]:
    for role, workload in ROLES.items():
        with prepare(kafka, Row(workload, records=100_000)) as trial, watch(trial) as client:
            client.go()
            client.await_last_record()
            time.sleep(2)
            before, began = client.sample(), time.monotonic()
            time.sleep(max(60 * effort.scale, 5))
            share = (client.sample()["cpu_s"] - before["cpu_s"]) / (time.monotonic() - began)
        yield Finding(f"idle {role}", share * 100, IDLE_PERCENT, "% of a core")


def stalled(kafka: Kafka, effort: Effort) -> Iterator[Finding]:
    """At full scale the broker is stopped for longer than a request, a session and a transaction may last."""
    buffer = 32
    for role, workload in ROLES.items():
        # Not scaled: with less data or fewer partitions, something other than the budget would be the bound.
        row = _with_budget(Row(workload, records=2_000_000, partitions=64), buffer)
        limit = buffer * (row.reads + row.writes) + OVERHEAD_MB
        with prepare(kafka, row, aborts=False) as trial, watch(trial) as client:
            client.await_first_record()
            if row.reads:
                time.sleep(5)
                yield Finding(
                    f"{role} that is not read", _memory_mb(trial, client.sample()["peak_kb"]), limit, "MB"
                )
            with kafka.stopped():
                client.go()
                time.sleep(max(40 * effort.scale, 3))
                peak = _memory_mb(trial, client.sample()["peak_kb"])
            yield Finding(f"{role} with the broker stopped", peak, limit, "MB")
            client.await_last_record()
            peak = _memory_mb(trial, client.sample()["peak_kb"])
            yield Finding(f"{role} that has caught up", peak, limit, "MB")


def soak(kafka: Kafka, effort: Effort) -> Iterator[Finding]:
    """Compares the last quarter of the run with the second. The first is for buffers to reach their size."""
    seconds, samples = math.ceil(SOAK_S * effort.scale), []
    path = CACHE / time.strftime("soak-%Y%m%d-%H%M%S.jsonl")
    print("Samples go to", path, file=sys.stderr)
    row = Row("watched-copy", records=seconds * SOAK_RATE)
    with prepare(kafka, row, empty=True) as trial, watch(trial) as client, path.open("w") as file:
        feed = {
            **trial.options,
            "bootstrap": kafka.brokers[0],
            "corpus": trial.corpus.path,
            "rate": SOAK_RATE,
        }
        with subprocess.Popen(FLOOR.command("produce-paced", feed), stdout=subprocess.DEVNULL) as feeder:
            try:
                client.go()
                for _ in range(SOAK_SAMPLES):
                    time.sleep(seconds / SOAK_SAMPLES)
                    samples.append(client.sample())
                    print(json.dumps(samples[-1]), file=file, flush=True)
                if feeder.wait(timeout=60):
                    raise RunError("the input could not be written")
            finally:
                feeder.kill()
    quarter = SOAK_SAMPLES // 4
    for name, unit, per_unit, slack in (
        ("rss_kb", "MB", 1024, SOAK_SLACK_MB),
        ("tasks", "tasks", 1, 0),
        ("sockets", "sockets", 1, 0),
    ):
        medians = [
            statistics.median_high(sample[name] for sample in samples[start : start + quarter]) / per_unit
            for start in range(0, SOAK_SAMPLES, quarter)
        ]
        subject = f"pipeline after {seconds} s (by quarter: {', '.join(f'{it:.4g}' for it in medians)})"
        yield Finding(subject, medians[-1], medians[1] + slack, unit)


CHECKS: dict[str, Callable[[Kafka, Effort], Iterator[Finding]]] = {
    check.__name__: check for check in (records, partitions, idle, stalled, soak)
}
