import time
from itertools import chain
from typing import NamedTuple

import numpy as np


class Cost(NamedTuple):
    """CPU time in milliseconds: the quartiles."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, samples_ms):
        return cls(*np.quantile(samples_ms, [0.25, 0.5, 0.75]))

    def __str__(self):
        digits = 1 if self.median >= 10 else 2
        return "{1:.{3}f} ({0:.{3}f} to {2:.{3}f})".format(*self, digits)


def costs(jobs, rounds=15, spell_s=0.05):
    """The jobs take turns, so that whatever else the machine does falls on all."""
    samples_ms = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()
            start_s, count = time.process_time(), 0
            while (took_s := time.process_time() - start_s) < spell_s:
                job()
                count += 1
            samples_ms[name].append(1000 * took_s / count)
    return {name: Cost.of(samples) for name, samples in samples_ms.items()}


def table(header, rows):
    """Prints each row of a Markdown table as soon as it is known."""
    for line in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, line))} |", flush=True)
    print()
