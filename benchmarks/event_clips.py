"""Whether footage at the size of event clips teaches as well as at the recording size.

python -m benchmarks.event_clips

It takes about five minutes, on simulated 2448x2048 mosaics of the table's seven actions.
"""

import tempfile
from pathlib import Path

import polaract
from benchmarks.footage import SENSOR_CELLS, WORK, write_labels
from polaract.clips.coding import Encoder, clip_sizes
from polaract.clips.recording import write_coded
from polaract.config import RecordingConfig
from polaract.evaluation.scoring import evaluate
from polaract.labels.datasets import read_examples
from polaract.sources.simulated.tasks import FPS, recording


def filmed(folder, seed, full_size):
    """Returns its manifest."""
    footage, encoder = recording(WORK, seed, 5, room=0, size=SENSOR_CELLS), Encoder()
    sizes, name = clip_sizes(RecordingConfig().size, full_size), f"{seed}-{full_size}"
    frames = ((frame.time_s, encoder.of_frame(frame, sizes)) for frame in footage.frames())
    write_coded(folder / f"{name}.mkv", frames, FPS)
    write_labels(path := folder / f"{name}.csv", f"{name}.mkv", footage.actions())
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        test = filmed(Path(name), 1, full_size=True)
        for full_size in (True, False):
            model = polaract.teach(filmed(Path(name), 0, full_size))
            found = evaluate(model.path, read_examples(test)).summary()
            f1, right = found["events"]["overlaps"]["0.5"]["f1"], found["events"]["time_right"]
            print(f"{full_size=}: top-1 {found['top1']:.2f}, F1 {f1:.2f}, time right {right:.3f}")
