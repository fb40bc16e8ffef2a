"""Real Kafka on loopback, and the proxy that puts it at a distance."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .plan import Cluster, Options
from .programs import BIN, RunError, output

BROKER_PROPERTIES = (
    "log.segment.delete.delay.ms=0",
    "log.initial.task.delay.ms=0",
    "auto.create.topics.enable=false",
    # A broker that is frozen, or busy creating thousands of partitions, keeps its leaderships.
    "broker.session.timeout.ms=120000",
)


@contextmanager
def _server(command: list[str]) -> Iterator[str]:
    """Gives the first line of a program that ends with its standard input, so that it cannot outlive us."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdin and server.stdout
        try:
            if not (line := server.stdout.readline().strip()):
                raise RunError(f"{command[0]} did not start")
            yield line
        finally:
            server.stdin.close()
            server.wait()


@dataclass(frozen=True)
class Kafka:
    cluster: Cluster
    # The plaintext address of each node.
    brokers: list[str]
    directory: Path

    @contextmanager
    def route(self, round_trip_ms: int) -> Iterator[Options]:
        """The options that lead a contestant to the cluster."""
        if round_trip_ms:
            with _server([str(BIN / "proxy"), self.brokers[0], str(round_trip_ms)]) as address:
                yield {"bootstrap": address}
        elif self.cluster.secured:
            listener = re.findall(r"MUTUALTLS://([^,\s]+)", (self.directory / "0.properties").read_text())[0]
            yield {"bootstrap": listener, "tls": self.directory}
        else:
            yield {"bootstrap": ",".join(self.brokers)}

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Freezes the first node with SIGSTOP."""
        output([BIN / "kafka", "pause-node", self.directory, "0"])
        try:
            yield
        finally:
            output([BIN / "kafka", "resume-node", self.directory, "0"])


@contextmanager
def start(cluster: Cluster, port: int | None) -> Iterator[Kafka]:
    command = [str(BIN / "kafka"), "run", "--full-speed", f"--nodes={cluster.nodes}"]
    command += [f"--transaction-version={cluster.transaction_version}"]
    command += [f"--set={setting}" for setting in BROKER_PROPERTIES + cluster.properties]
    command += ["--secured"] if cluster.secured else []
    command += [f"--port={port}"] if port else []
    with _server(
        [*command, "--", "sh", "-c", 'echo "$KAFKA_BOOTSTRAP $KAFKA_CLUSTER_DIR"; exec cat']
    ) as line:
        bootstrap, directory = line.split(" ", 1)
        yield Kafka(cluster, bootstrap.split(","), Path(directory))
