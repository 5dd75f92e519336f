"""Times `--quant-prepare --xnn-partition` on long graphs."""

import argparse
import re
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

QOPT_OPT = Path(__file__).parents[2] / "build/bin/qopt-opt"
# A recursion over the graph's depth would overflow this stack.
STACK_BYTES = 512 * 1024
_NO_PASSES = ("Parser", "Output", "Rest", "Total")


def write_ops(count: int) -> Iterator[str]:
    """Residual blocks of linear, relu and add. Every tenth op is one that XNNPACK lacks."""
    for i in range(1, count + 1):
        if i % 10 == 0:
            yield f"%v{i} = math.sin %v{i - 1} : !t"
        elif i % 10 % 3 == 1:
            yield f"%w{i} = arith.constant dense<{i}.0> : tensor<16x16xf32>"
            yield f"%v{i} = nn.linear %v{i - 1}, %w{i} : (!t, tensor<16x16xf32>) -> !t"
        elif i % 10 % 3 == 2:
            yield f"%v{i} = nn.relu %v{i - 1} : (!t) -> !t"
        else:
            # The first add of every ten ops reaches back across the host's op.
            yield f"%v{i} = nn.add %v{i - 1}, %v{max(i - 3 - (i % 10 == 3), 0)} : (!t, !t) -> !t"


def time_passes(count: int, folder: Path) -> float:
    """The seconds in the passes and the verifier after each, without reading and writing."""
    lines = ["!t = tensor<1x16xf32>", "func.func @main(%v0: !t) -> !t {", *write_ops(count)]
    (folder / "in.mlir").write_text("\n".join([*lines, f"return %v{count} : !t", "}"]))
    options = ["--quant-prepare", "--xnn-partition", "--mlir-timing", "--mlir-disable-threading"]
    result = subprocess.run(
        [QOPT_OPT, folder / "in.mlir", *options, "--emit-bytecode", "-o", folder / "out.mlirbc"],
        capture_output=True,
        text=True,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES)),
    )
    # The indented rows are within others.
    rows = re.findall(r"^ +([\d.]+) \(.*\)  (\w+)$", result.stderr, re.MULTILINE)
    return sum(float(time) for time, name in rows if name not in _NO_PASSES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=10_000, help="the smaller of the two sizes")
    count = parser.parse_args().ops
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[time_passes(n, Path(folder)) for n in (count, 10 * count)] for _ in range(3)]
    small, large = (sorted(times)[1] for times in zip(*rounds, strict=True))
    print(f"{count:,} ops: {small:.2f} s")
    print(f"{10 * count:,} ops: {large:.2f} s, {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
