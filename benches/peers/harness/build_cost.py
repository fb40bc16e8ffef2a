"""The CPU time of a clean release build of one small program, on this client and on its Rust peers."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from .checks import Finding
from .contestants import OURS
from .programs import CACHE, MANIFEST, output

RUST_PEERS = ("rdkafka", "krafka")
ROUNDS = 3
# Cargo's own release profile in place of the workspace's, and no compiler cache.
PLAIN_BUILD = {"CARGO_PROFILE_RELEASE_LTO": "false", "CARGO_INCREMENTAL": "0", "RUSTC_WRAPPER": ""}


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _clean_build_s(client: str) -> float:
    with tempfile.TemporaryDirectory(prefix="clean-", dir=CACHE) as target:
        command = [
            "cargo",
            "build",
            "--quiet",
            "--release",
            MANIFEST,
            "--package=small",
            f"--features={client}",
        ]
        before = _children_cpu_s()
        subprocess.run([*command, f"--target-dir={target}"], check=True, env=os.environ | PLAIN_BUILD)
        seconds = _children_cpu_s() - before
    print(f"A clean build on {client} took {seconds:.0f} CPU seconds", file=sys.stderr)
    return seconds


def build_cost(contestants: list[str]) -> Iterator[Finding]:
    peers = [peer for peer in RUST_PEERS if peer in contestants]
    if not peers:
        raise ValueError(f"to compare the build, --peers must have {' or '.join(RUST_PEERS)}")
    output(["cargo", "fetch", "--quiet", MANIFEST])
    rounds = [{client: _clean_build_s(client) for client in [OURS, *peers]} for _ in range(ROUNDS)]
    medians = {client: statistics.median(times[client] for times in rounds) for client in rounds[0]}
    for peer in peers:
        yield Finding(f"clean build, against {peer}", medians[OURS], medians[peer], "CPU seconds")
