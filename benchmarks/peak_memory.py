"""Run a command, and report its time and the peak memory of all its processes together (Linux).

    python benchmarks/peak_memory.py calibray run muon-best

Memory is the sum of proportional set sizes, so what is shared, such as Ray's object store, counts once.
"""

import sys
import time
from contextlib import suppress

import psutil

INTERVAL_SECONDS = 2


def memory(root):
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


if __name__ == "__main__":
    start, command, peak, when = time.perf_counter(), psutil.Popen(sys.argv[1:]), 0, 0
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak, when = max((peak, when), (memory(command), time.perf_counter() - start))
        with suppress(psutil.TimeoutExpired):
            command.wait(INTERVAL_SECONDS)
    print(f"{time.perf_counter() - start:.0f} s; peak memory {peak / 1e9:.2f} GB, after {when:.0f} s")
    sys.exit(command.returncode)
