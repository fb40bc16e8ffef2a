"""Who competes, in which rows, and how each is called."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .plan import CPU, Options, Row
from .programs import BIN, CLASSES, JARS, JDK

OURS = "kafka-txn"
OUR_BUILDS = (OURS, "kafka-txn-zstd-c", "kafka-txn-musl")
# The clients that targets are measured against.
RIVALS = ("rdkafka", "krafka", "franz-go", "java", "streams")


def _has_no_state(row: Row) -> bool:
    return row.workload != "count"


@dataclass(frozen=True)
class Contestant:
    program: tuple[str, ...]
    enters: Callable[[Row], bool] = _has_no_state
    # Whether it first does the whole workload once, unmeasured, for its JIT compiler.
    warms_up: bool = False
    api: str = ""

    def command(self, workload: str, options: Options) -> list[str]:
        words = [f"{name}={value}" for name, value in options.items()]
        return [*self.program, workload, *words, *([f"api={self.api}"] if self.api else [])]


def _suits_floor(row: Row) -> bool:
    has_one_plain_socket = row.cluster.nodes == 1 and not row.cluster.secured
    return (
        has_one_plain_socket
        and row.workload not in ("count", "produce-await")
        and "senders" not in row.options
    )


def _native(name: str, enters: Callable[[Row], bool] = _has_no_state) -> tuple[str, Contestant]:
    return name, Contestant((str(BIN / name),), enters)


JVM = (
    str(JDK / "java"),
    *("-Xms1g", "-Xmx1g", "-Xmn700m", "-XX:+UseParallelGC"),
    # The CPU time of compiler threads is subtracted, so they must not end.
    "-XX:-UseDynamicNumberOfCompilerThreads",
    "--enable-native-access=ALL-UNNAMED",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    *("-cp", f"{CLASSES}:{JARS}/*", "Peer"),
)

CONTESTANTS = dict(
    [
        _native("floor", _suits_floor),
        _native("rdkafka"),
        _native("krafka"),
        _native("franz-go"),
        ("java", Contestant(JVM, warms_up=True)),
        ("streams", Contestant(JVM, lambda row: row.workload == "count", warms_up=True)),
        _native("drop-in"),
        _native(OURS, lambda _: True),
        _native("kafka-txn-zstd-c", lambda row: row.options.get("codec") == "zstd"),
        _native("kafka-txn-musl", lambda row: row.metric is CPU),
    ]
)
FLOOR = CONTESTANTS["floor"]


def program_of(name: str) -> str:
    """PEER, of PEER or PEER:API."""
    return name.partition(":")[0]


def find(name: str) -> Contestant:
    return replace(CONTESTANTS[program_of(name)], api=name.partition(":")[2])
