"""What is measured: the rows of the table, their targets, and the clusters that they run on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

Options = Mapping[str, object]
Figures = dict[str, float]


@dataclass(frozen=True)
class Metric:
    """The figure that a row is judged by."""

    unit: str
    of: Callable[[Figures], float]
    is_rate: bool = False

    def advantage(self, ours: float, theirs: float) -> float:
        return ours / theirs if self.is_rate else theirs / ours


CPU = Metric("CPU ns per record", lambda run: run["cpu_s"] / run["records"] * 1e9)
THROUGHPUT = Metric("1,000 records/s", lambda run: run["records"] / run["wall_s"] / 1e3, is_rate=True)
COMMIT_RATE = Metric("commits/s", lambda run: run["commits"] / run["wall_s"], is_rate=True)
LATENCY = Metric("median latency, µs", lambda run: run["p50_ms"] * 1e3)
START_UP = Metric("ms to the first commit", lambda run: run["elapsed_s"] * 1e3)


@dataclass(frozen=True)
class Cluster:
    transaction_version: int = 2
    properties: tuple[str, ...] = ()
    nodes: int = 1
    secured: bool = False


@dataclass(frozen=True)
class Row:
    workload: str
    options: Options = field(default_factory=dict)
    metric: Metric = CPU
    # The least advantage over the best peer that this client aims for.
    target: float | None = None
    cluster: Cluster = Cluster()
    records: int = 3_000_000
    value_bytes: int = 100
    partitions: int = 6
    seconds: int = 0
    round_trip_ms: int = 0

    @property
    def reads(self) -> bool:
        return self.workload.removeprefix("watched-") in ("consume", "copy", "count")

    @property
    def writes(self) -> bool:
        return self.workload.removeprefix("watched-") != "consume"

    def scaled(self, scale: float) -> "Row":
        seconds = max(round(self.seconds * scale), 1) if self.seconds else 0
        return replace(self, records=max(round(self.records * scale), 100), seconds=seconds)


def commits(options: Options, cluster: Cluster, target: float | None = None) -> Row:
    return Row("commit-rate", options, COMMIT_RATE, target, cluster, partitions=3, seconds=3)


QUICK = {"backoff-ms": 1}
NO_LINGER = {"linger-ms": 0}
V1, V2 = Cluster(1), Cluster(2)
QUICK_BROKER = Cluster(properties=("add.partitions.to.txn.retry.backoff.ms=1",))
SECURED, THREE_BROKERS = Cluster(secured=True), Cluster(nodes=3)

ROWS = {
    "produce": Row("produce", target=4),
    "txn-produce": Row("txn-produce", QUICK, target=4),
    "produce-500p": Row("produce", target=3, partitions=500),
    "produce-1k": Row("produce", target=2, records=600_000, value_bytes=1024),
    "produce-lz4": Row("produce", {"codec": "lz4"}, target=1.8),
    "produce-zstd": Row("produce", {"codec": "zstd"}, target=1.2),
    "produce-zstd-level-1": Row("produce", {"codec": "zstd", "zstd-level": 1}),
    "produce-8-senders": Row("produce", {"senders": 8}),
    "produce-await": Row("produce-await", {"window": 100_000}),
    "consume": Row("consume", target=3),
    "consume-lz4": Row("consume", {"codec": "lz4"}, target=1.6),
    "consume-zstd": Row("consume", {"codec": "zstd"}),
    "copy": Row("copy", QUICK, target=2.5),
    "count": Row("count", QUICK),
    "produce-tls": Row("produce", cluster=SECURED),
    "consume-tls": Row("consume", cluster=SECURED),
    "produce-20ms": Row("produce", metric=THROUGHPUT, round_trip_ms=20),
    "consume-20ms": Row("consume", metric=THROUGHPUT, round_trip_ms=20),
    "copy-20ms": Row("copy", QUICK, THROUGHPUT, round_trip_ms=20),
    "produce-idle-broker": Row("produce", metric=THROUGHPUT, cluster=THREE_BROKERS),
    "consume-idle-broker": Row("consume", metric=THROUGHPUT, cluster=THREE_BROKERS),
    "copy-idle-broker": Row("copy", QUICK, THROUGHPUT, cluster=THREE_BROKERS),
    "latency": Row("produce-paced", {"rate": 500}, LATENCY, records=2_500),
    "latency-no-linger": Row("produce-paced", {"rate": 500} | NO_LINGER, LATENCY, records=2_500),
    "latency-serial": Row("produce-serial", NO_LINGER, LATENCY, records=10_000),
    "commit-v2": commits({}, V2, target=3),
    "commit-v2-client-1ms": commits(QUICK, V2),
    "commit-v2-both-1ms": commits(QUICK, QUICK_BROKER),
    "commit-v2-20ms": replace(commits({}, V2), round_trip_ms=20),
    "commit-v1": commits({}, V1, target=3),
    "commit-v1-client-1ms": commits(QUICK, V1, target=1.8),
    "start-up": Row("commit-rate", metric=START_UP, target=1, partitions=3),
}

# Where another build of this client has a target of its own.
BUILD_TARGETS = {("produce-zstd", "kafka-txn-zstd-c"): 2.3}
