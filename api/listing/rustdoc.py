"""Runs rustdoc for its JSON."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Json = Any


def metadata(manifest: Path) -> Json:
    command = ["cargo", "metadata", "--no-deps", "--format-version=1", f"--manifest-path={manifest}"]
    return json.loads(subprocess.check_output(command))


def document(manifest: Path, package: str, flags: Sequence[str] = (), target: Path | None = None) -> Json:
    directory = target or Path(metadata(manifest)["target_directory"])
    library = "rdkafka" if package == "kafka-txn-rdkafka" else package.replace("-", "_")
    output = directory / "doc" / f"{library}.json"
    # The drop-in's library has the real one's name, so a file left by the other must not be read.
    output.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # JSON is unstable. Only rustdoc may see the variable, or cargo would rebuild the dependencies.
        wrapper = Path(scratch) / "rustdoc"
        wrapper.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n')
        wrapper.chmod(0o700)
        command = ["cargo", "rustdoc", "--quiet", "--locked", "--lib", f"--package={package}", *flags]
        command += [f"--manifest-path={manifest}", f"--target-dir={directory}"]
        command += ["--", "-Zunstable-options", "--output-format=json", "--cap-lints=allow"]
        subprocess.run(command, env=os.environ | {"RUSTDOC": str(wrapper)}, check=True)
    return json.loads(output.read_text(encoding="utf-8"))
