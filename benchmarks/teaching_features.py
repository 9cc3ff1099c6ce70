"""Actions that a network never saw, taught on its features from five simulated clips of each.

    python -m benchmarks.teaching_features NETWORK EXAMPLES TEST [DRAWS]

EXAMPLES and TEST come from `polaract-exporter simulate`, with different seeds. NETWORK was trained
on other clips, and without some of the actions. Each draw takes the next five examples of each
label. It teaches all the labels, and then the new ones alone, with and without the network.
"""

import sys
import time
from pathlib import Path

from benchmarks.teaching_clips import taught, top1
from polaract.clips.sampling import sample
from polaract.labels.datasets import read_examples
from polaract.recognizers.bundle import read_card
from tests.labels.recordings import frames_of


def answers(model, examples):
    """Each clip's true label, and the prediction that `classify` gives it."""
    card = model.card
    clips = ((e.label, sample(frames_of(e, card)(), card.fps)) for e in examples)
    return [
        (label, model.predict_clip(x.reduced(card.reduction) for x in frames))
        for label, frames in clips
    ]


def measure(network, examples, test, draws):
    labels = sorted({example.label for example in examples})
    new = [label for label in labels if label not in read_card(network).labels]
    if not new:
        sys.exit(f"{network} was trained on all of these labels")
    groups = {label: [e for e in examples if e.label == label] for label in labels}
    for source in (network, None):
        for chosen in (labels, new):
            found = []
            for draw in range(draws):
                five = [e for label in chosen for e in groups[label][5 * draw : 5 * draw + 5]]
                start_s = time.monotonic()
                model = taught(five, source)
                print(f"  {time.monotonic() - start_s:.0f} s:", model.card.results.validation)
                found += answers(model, [e for e in test if e.label in chosen])
            print(
                f"{len(chosen)} labels,",
                "with the network:" if source else "plain:",
                f"{' and '.join(new)} {top1([x for x in found if x[0] in new])},",
                f"all {top1(found)}",
                flush=True,
            )


if __name__ == "__main__":
    network, examples, test = map(Path, sys.argv[1:4])
    draws = int(sys.argv[4]) if len(sys.argv) > 4 else 1
    measure(network, read_examples(examples), read_examples(test), draws)
