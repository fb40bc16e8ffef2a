"""Steers one of this client's `watched-` workloads, and samples its vital signs."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .contestants import CONTESTANTS, OURS
from .measure import RUN_LIMIT_S, Trial
from .plan import Figures
from .programs import RunError
from .topics import Topic


def _wait(is_done: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + RUN_LIMIT_S
    while not is_done():
        if time.monotonic() > deadline:
            raise RunError(f"the client did not {what} in {RUN_LIMIT_S} s")
        time.sleep(0.25)


class Watched:
    """The client stops after its first record, until `go`."""

    def __init__(self, child: "subprocess.Popen[str]", records: int, written: Topic | None) -> None:
        self._child, self._records, self._written = child, records, written

    def _ask(self, line: str) -> Figures:
        assert self._child.stdin and self._child.stdout
        print(line, file=self._child.stdin, flush=True)
        if not (answer := self._child.stdout.readline()):
            raise RunError(f"the client ended with status {self._child.wait()}")
        signs: Figures = json.loads(answer)
        return signs

    def sample(self) -> Figures:
        return self._ask("sample")

    def go(self) -> None:
        self._ask("go")

    def await_first_record(self) -> None:
        _wait(lambda: self.sample()["records"] > 0, "start")

    def await_last_record(self) -> None:
        _wait(lambda: self.sample()["records"] >= self._records, "handle every record")
        if written := self._written:
            _wait(lambda: written.read().records >= self._records, "write every record")


@contextmanager
def watch(trial: Trial) -> Iterator[Watched]:
    """Afterwards, the client must finish its work, which is verified as in any run."""
    with trial.stage() as (options, written):
        command = CONTESTANTS[OURS].command(trial.row.workload, options)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
            try:
                watched = Watched(child, trial.row.records, written)
                yield watched
                watched.await_last_record()
                line = child.communicate(timeout=RUN_LIMIT_S)[0]
            finally:
                child.kill()
        if child.returncode:
            raise RunError(f"the client ended with status {child.returncode}")
        trial.verify(json.loads(line) if line else None, written)
