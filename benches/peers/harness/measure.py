"""Runs one contestant once, and checks what it did."""

import json
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from .contestants import Contestant
from .corpus import Corpus, corpus
from .kafka import Kafka
from .plan import START_UP, Figures, Options, Row
from .programs import CACHE, RunError
from .topics import Topic

RUN_LIMIT_S = 300
RECORDS_PER_COMMIT = 10


def _unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


@dataclass(frozen=True)
class Trial:
    """A row that is ready to run: its corpus is written, and its input topic is there."""

    kafka: Kafka
    row: Row
    options: Options
    corpus: Corpus
    input: Topic | None

    @contextmanager
    def stage(self, warms_up: bool = False) -> Iterator[tuple[Options, Topic | None]]:
        """Gives the options of one run, and the fresh topic that it is to write."""
        name, written = _unique("run"), None
        with ExitStack() as cleanup:
            options = {**self.options, **cleanup.enter_context(self.kafka.route(self.row.round_trip_ms))}
            options |= {"id": name, **({"warm": f"{name}-warm"} if warms_up else {})}
            if self.row.writes:
                written = self._output(name, cleanup)
                options["output" if self.input else "topic"] = name
                if warms_up:
                    self._output(f"{name}-warm", cleanup)
            yield options, written

    def _output(self, name: str, cleanup: ExitStack) -> Topic:
        topic = Topic(name, self.kafka.brokers[: _busy_brokers(self.kafka)], self.row.partitions)
        topic.create()
        cleanup.callback(topic.delete)
        return topic

    def measure(self, contestant: Contestant) -> Figures:
        with self.stage(contestant.warms_up and self.row.metric is not START_UP) as (options, written):
            result = _run(contestant.command(self.row.workload, options))
            if self.input and self.row.workload == "count":
                for group in (options[name] for name in ("id", "warm") if name in options):
                    replace(self.input, name=f"{group}-{self.input.name}-changelog").delete()
            return result | self.verify(result, written)

    def verify(self, result: Figures | None, written: Topic | None) -> Figures:
        """Compares the contestant's account and the log with the corpus, and gives the log's size."""
        records, has_counts = self.row.records, self.row.workload == "count"
        if result and self.row.workload == "commit-rate":
            records = int(result["commits"]) * RECORDS_PER_COMMIT
        expected = (
            records,
            (self.corpus.checksum_of_counts if has_counts else self.corpus.checksum)(records),
        )
        log = written.read(has_counts) if written else None
        accounts = [(result["records"], result["checksum"])] if result else []
        accounts += [(log.records, log.checksum)] if log else []
        if set(accounts) != {expected}:
            raise RunError(f"expected count and checksum {expected}, got {accounts}")
        return {"log_bytes": log.size, "batches": log.batches} if log else {}


def _busy_brokers(kafka: Kafka) -> int:
    """Of several brokers, the last gets no records."""
    return max(kafka.cluster.nodes - 1, 1)


@contextmanager
def prepare(kafka: Kafka, row: Row, *, aborts: bool = True, empty: bool = False) -> Iterator[Trial]:
    # Loading a full corpus would be most of the start-up time.
    records = corpus(row.value_bytes, RECORDS_PER_COMMIT if row.metric is START_UP else None)
    options: Options = {
        "txn-version": row.cluster.transaction_version,
        "records": row.records,
        "value-bytes": row.value_bytes,
        "partitions": row.partitions,
        "seconds": row.seconds,
        "codec": "none",
        "scratch": CACHE / "scratch",
        **row.options,
    }
    sending: Options = {**options, "corpus": records.path}
    if not row.reads:
        yield Trial(kafka, row, sending, records, None)
        return
    # An idle broker leads empty partitions, so that a consumer always has a fetch waiting there.
    busy = _busy_brokers(kafka)
    topic = Topic(_unique("input"), kafka.brokers, row.partitions // busy * kafka.cluster.nodes)
    topic.create()
    if not empty and aborts and kafka.cluster.nodes == 1:
        topic.fill_with_aborts(sending)
    elif not empty:
        topic.fill(sending, row.records, busy)
    yield Trial(kafka, row, {**options, "topic": topic.name, "partitions": topic.partitions}, records, topic)
    topic.delete()


def _run(command: list[str]) -> Figures:
    """Returns the result line, with the time from spawning to its arrival."""
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(RUN_LIMIT_S, child.kill)
        watchdog.start()
        try:
            line = child.stdout.readline() if child.stdout else ""
            elapsed = time.monotonic() - began
            child.wait()
        finally:
            watchdog.cancel()
            child.kill()
    if child.returncode:
        raise RunError(f"exit status {child.returncode} after {time.monotonic() - began:.0f} s")
    figures: Figures = json.loads(line)
    return figures | {"elapsed_s": elapsed}
