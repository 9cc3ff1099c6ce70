"""A bundle's top-1 on plain video, and on the same clips made dark or shaken.

python -m benchmarks.spoilt BUNDLE DATA SUBJECT...
"""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.teaching_clips import Spoilt
from polaract.evaluation.scoring import evaluate
from polaract.labels.datasets import read_examples
from polaract.labels.examples import Recording
from polaract.recognizers.bundle import read_card

if __name__ == "__main__":
    bundle, data, subjects = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    examples, fps = [e for e in read_examples(data) if e.subject in subjects], read_card(bundle).fps
    for how in ("clean", "dark", "shaken"):
        clips = [
            e.clip if how == "clean" else Spoilt(e.clip.path, fps=fps, how=how) for e in examples
        ]
        shown = [replace(e, recording=Recording(x)) for e, x in zip(examples, clips, strict=True)]
        figures = evaluate(bundle, shown).details()
        wrong = [
            (x["truth"], x["label"]) for x in figures["predictions"] if x["truth"] != x["label"]
        ]
        print(
            f"{how}: {len(shown) - len(wrong)} of {len(shown)}.",
            *(f"{a} as {b}," for a, b in wrong),
        )
