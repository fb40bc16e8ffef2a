"""Creates, fills and reads back topics. The floor does it, so that no client vouches for itself."""

import json
import subprocess
import time
from dataclasses import dataclass

from .contestants import FLOOR
from .plan import Options
from .programs import RunError, output

LIMIT_S = 600


@dataclass(frozen=True)
class Log:
    """A topic's committed records, and the size of all its batches."""

    records: int
    checksum: int
    size: int
    batches: int


@dataclass(frozen=True)
class Topic:
    """Each broker leads an equal run of the partitions, without followers."""

    name: str
    brokers: list[str]
    partitions: int

    def _shares(self) -> list[Options]:
        each = self.partitions // len(self.brokers)
        return [
            {"topic": self.name, "bootstrap": broker, "first-partition": node * each, "partitions": each}
            for node, broker in enumerate(self.brokers)
        ]

    def create(self) -> None:
        """Returns once every partition can be read."""
        leaders = (str(p * len(self.brokers) // self.partitions) for p in range(self.partitions))
        _floor("create", {**self._shares()[0], "leaders": ",".join(leaders)})
        deadline = time.monotonic() + LIMIT_S
        for share in self._shares():
            read = FLOOR.command("verify", share)
            while subprocess.run(read, capture_output=True, check=False, timeout=LIMIT_S).returncode:
                if time.monotonic() > deadline:
                    raise RunError(f"the topic {self.name} did not appear")
                time.sleep(0.05 + self.partitions / 5000)

    def delete(self) -> None:
        _floor("delete", self._shares()[0])

    def fill_with_aborts(self, options: Options) -> None:
        """Writes transactions, and aborts a tenth. The floor can do that only on a single broker."""
        _floor("seed", {**options, **self._shares()[0], "id": self.name})

    def fill(self, options: Options, records: int, brokers: int) -> None:
        """Writes without transactions, to the partitions of the first so many brokers."""
        for node, share in enumerate(self._shares()[:brokers]):
            start, end = records * node // brokers, records * (node + 1) // brokers
            _floor("produce", {**options, **share, "skip": start, "records": end - start})

    def read(self, has_counts: bool = False) -> Log:
        records = checksum = size = batches = 0
        for share in self._shares():
            result, totals = _floor("verify", {**share, "counts": int(has_counts)}).splitlines()
            records += json.loads(result)["records"]
            checksum += json.loads(result)["checksum"]
            size += int(totals.split()[0])
            batches += int(totals.split()[1])
        return Log(records, checksum % (1 << 64), size, batches)


def _floor(job: str, options: Options) -> str:
    return output(FLOOR.command(job, options), timeout=LIMIT_S)
