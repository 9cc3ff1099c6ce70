"""All the benchmarks of speed, one after another. Run it on an idle machine.

python -m benchmarks

Each needs a process of its own, since some enter a network namespace.
"""

import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    for part in (
        "speed.stations",
        "speed --overload",
        "interfaces",
        "growth",
        "cluster",
        f"page {folder}/page",
    ):
        print(f"## benchmarks.{part.split()[0]}\n", flush=True)
        subprocess.run([sys.executable, "-m", *f"benchmarks.{part}".split()], check=True)
