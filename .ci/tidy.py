"""Runs clang-tidy on each file, unless it has passed with the same inputs before."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_TIDY = "clang-tidy-22"
_ROOT = Path(__file__).resolve().parents[1]


def get_flags(command: str) -> list[str]:
    """The compiler and its flags, without the files and without a precompiled header."""
    # That header would hide a missing #include.
    command = re.sub(r" -include (\"[^\"]*\"|\S+)", "", command)
    words = shlex.split(command)
    skipped = ("-Winvalid-pch", "-Xclang", "-fno-pch-timestamp")
    return [word for word in words[: words.index("-o")] if word not in skipped]


@functools.cache
def get_setup() -> bytes:
    """What every file's result depends on. The system's headers change with clang's version."""
    version = subprocess.run([_TIDY, "--version"], capture_output=True, check=True).stdout
    return version + (_ROOT / ".clang-tidy").read_bytes()


def get_key(source: Path, flags: list[str], build: Path) -> str:
    """A digest of all that clang-tidy reads, which is the same in any checkout."""
    rule = subprocess.run([*flags, "-M", source], cwd=build, capture_output=True, text=True).stdout
    digest = hashlib.sha256(get_setup())
    if (nearest := source.with_name(".clang-tidy")).exists():
        digest.update(nearest.read_bytes())
    digest.update(shlex.join([*flags, str(source)]).replace(str(_ROOT), "").encode())
    for name in [str(source), *shlex.split(rule.replace("\\\n", ""))[1:]]:
        if (path := (build / name).resolve()).is_relative_to(_ROOT):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def check(source: Path, commands: dict[Path, str], build: Path, cache: Path) -> bool:
    if source not in commands:
        print(f"{source}: error: no target builds this file")
        return False
    # Most templates in MLIR's headers go unused, and parsing them takes a tenth of the time.
    flags = [*get_flags(commands[source]), "-fdelayed-template-parsing"]
    passed = cache / get_key(source, flags, build)
    if passed.exists():
        return True
    command = [_TIDY, "--quiet", str(source), "--", *flags[1:]]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    passed.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    database = json.loads((arguments.build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    run = functools.partial(check, commands=commands, build=arguments.build, cache=arguments.cache)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(run, map(Path.resolve, arguments.sources)))
    print(f"{sum(results)} of {len(results)} files are tidy")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
