import subprocess
import sys

BURSTS = """
import threading, psutil
from polaract import heap

def burst():
    frames = [b"x" * 500_000 for _ in range(40)]
    together.wait()

heap.share_one_heap()
bytes(30_000_000)  # Once so large a block is freed, glibc keeps freed frames too.
together, before = threading.Barrier(4), psutil.Process().memory_info().rss
threads = [threading.Thread(target=burst) for _ in range(4)]
for step in (threading.Thread.start, threading.Thread.join):
    list(map(step, threads))
heap.give_back_freed_memory()
print((psutil.Process().memory_info().rss - before) / 1e6)
"""


def test_what_threads_have_freed_goes_back_to_the_system():
    assert float(subprocess.check_output([sys.executable, "-c", BURSTS])) < 5
