"""Runs rustdoc for its JSON."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Json = Any


def document(manifest: Path, package: str, target: Path | None, features: str = "") -> Json:
    environment = dict(os.environ)
    if target:
        environment["CARGO_TARGET_DIR"] = str(target)
    where = ["--manifest-path", str(manifest)]
    command = ["cargo", "metadata", "--no-deps", "--format-version=1", *where]
    directory = Path(json.loads(subprocess.check_output(command, env=environment))["target_directory"])
    output = directory / "doc" / ("rdkafka_sys.json" if package == "rdkafka-sys" else "rdkafka.json")
    # Both libraries have one name, so a file left by the other must not be read.
    output.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # JSON is unstable. Only rustdoc may see the variable, or cargo would rebuild the dependencies.
        wrapper = Path(scratch) / "rustdoc"
        wrapper.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n')
        wrapper.chmod(0o700)
        command = ["cargo", "rustdoc", "--quiet", "--locked", "--lib", "--package", package, *where]
        command += ["--features", features] if features else []
        command += ["--", "-Zunstable-options", "--output-format=json", "--cap-lints=allow"]
        subprocess.run(command, env=environment | {"RUSTDOC": str(wrapper)}, check=True)
    return json.loads(output.read_text())
