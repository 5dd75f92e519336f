"""Forks and threads. Each runs in a process of its own, which a timeout ends if it hangs."""

import subprocess
import sys

import pytest

FORKS = """
import os, signal, sys, threading, torch, qopt
from torch.export import Dim

class Model(torch.nn.Linear):
    def forward(self, x):
        self.calls.add_(1)
        y = super().forward(x)
        self.copy.copy_(self.calls + y.sum() * 0)
        return y, self.calls - self.copy

model, x = Model(256, 256).eval(), torch.randn(600, 256)
model.register_buffer("calls", torch.zeros(1))
model.register_buffer("copy", torch.zeros(1))
options = {"dynamic_shapes": ({0: Dim("rows")},), "threads": 2}
fast = getattr(qopt, sys.argv[1])(model, (x,), sys.argv[2], **options)

def serve(first):
    while True:
        for rows in range(first, 600, 7):
            fast(x[:rows])

for first in (1, 2):
    threading.Thread(target=serve, args=(first,), daemon=True).start()
for _ in range(12):
    fast(x)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        os._exit(int(fast(x[::2])[1]))
    if os.waitpid(child, 0)[1] != 0:
        os._exit(1)
os._exit(0)
"""


@pytest.mark.parametrize("arguments", [("compile", "int8-dynamic"), ("prepare", "int8-static")])
def test_a_child_that_is_forked_during_calls_can_call(arguments):
    subprocess.run([sys.executable, "-c", FORKS, *arguments], check=True, timeout=300)


THREADS = """
import resource, sys, torch, qopt

x = torch.ones(1, 2)
fast = qopt.compile(torch.nn.Linear(2, 2), (x,), "fp32", threads=1)
fast.save(sys.argv[1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20), resource.RLIM_INFINITY))
try:
    qopt.load(sys.argv[1], threads=1000)
except qopt.Error as error:
    print(error)
print(torch.equal(qopt.load(sys.argv[1], threads=2)(x), fast(x)))
"""


@pytest.mark.unsanitized  # It limits the address space.
def test_threads_that_cannot_start_are_an_error(tmp_path):
    command = [sys.executable, "-c", THREADS, tmp_path]
    error, works = subprocess.check_output(command, text=True, timeout=300).splitlines()
    assert ("cannot start this many threads" in error, works) == (True, "True")
