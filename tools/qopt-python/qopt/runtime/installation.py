"""What the installed wheel holds."""

from importlib.util import find_spec

from qopt.runtime._native import Error


def require_compiler(purpose: str) -> None:
    if find_spec("qopt._native") is None:
        raise Error(
            f"{purpose} needs the compiler; install the wheel qopt in place of qopt-runtime"
        )
