"""Builds programs, and keeps them in the cache."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

PEERS = Path(__file__).resolve().parent.parent
PROJECT = PEERS.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "kafka-peers"
BIN = CACHE / "bin"
MANIFEST = f"--manifest-path={PEERS / 'Cargo.toml'}"
JDK = Path(os.environ["JAVA_HOME"], "bin") if os.environ.get("JAVA_HOME") else Path()
JARS = CACHE / "java" / "libs"
CLASSES = CACHE / "java" / "classes"


class RunError(Exception):
    """A program failed, or did other work than it was given."""


def output(command: Sequence[str | Path], cwd: Path | None = None, timeout: float | None = None) -> str:
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd, timeout=timeout)
    return done.stdout.strip()


def _cargo_build(name: str, cargo: str | Path, arguments: list[str], cwd: Path) -> None:
    """Copies the executable to BIN, since cargo gives all builds of a package the same path."""
    messages = output([cargo, "build", "--message-format=json-render-diagnostics", *arguments], cwd)
    built = next(path for line in messages.splitlines() if (path := json.loads(line).get("executable")))
    Path(shutil.copy(built, BIN / f"{name}.new")).replace(BIN / name)


def _rust(name: str, package: str, *more: str, cargo: str | Path = "cargo") -> None:
    """Each package is built alone, so that none switches on features for another."""
    arguments = ["--release", MANIFEST, f"--package={package}", f"--target-dir={CACHE / 'target'}", *more]
    _cargo_build(name, cargo, arguments, CACHE)


def _java() -> None:
    pom, copied = PEERS / "java" / "pom.xml", JARS / "pom.xml"
    if not copied.exists() or copied.read_bytes() != pom.read_bytes():
        shutil.rmtree(JARS, ignore_errors=True)
        output(["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={JARS}"])
        shutil.copy(pom, copied)
    flags = ["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", f"{JARS}/*", "-d", str(CLASSES)]
    output([JDK / "javac", *flags, *pom.parent.glob("*.java")])


def build(name: str) -> None:
    """Builds a contestant, `proxy`, or the launcher `kafka`."""
    BIN.mkdir(parents=True, exist_ok=True)
    match name:
        case "kafka":
            _cargo_build(name, "cargo", ["--quiet", "--package=protocol-tests", "--bin=kafka"], PROJECT)
        case "proxy":
            _rust(name, "proxy")
        case "java" | "streams":
            _java()
        case "franz-go":
            output(["go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", BIN / name], PEERS / name)
        case "kafka-txn-zstd-c":
            _rust(name, "peer-kafka-txn", "--features=zstd-c")
        case "kafka-txn-musl":
            _rust(name, "peer-kafka-txn", cargo=PROJECT / ".ci" / "cargo-musl")
        case _:
            _rust(name, f"peer-{name}")
