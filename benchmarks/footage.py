"""Simulated footage and taught models for the benchmarks of speed, kept in build/footage."""

import os
import tempfile
from functools import wraps
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from polaract.clips.reader import Clip
from polaract.clips.recording import write_recording
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Size
from polaract.sources.simulated import tasks
from polaract.sources.simulated.tasks import FPS, Work
from tests.programs import output

FOLDER = Path(__file__).parents[1] / "build" / "footage"
SMALL, SENSOR_CELLS = Size(204, 170), Size(1224, 1024)
LAP_S = 20
WORK = Work.VISITS  # Its model reads polarization.


def kept(suffix):
    """Makes the function's file at the first call. It takes the path, and any other arguments."""

    def decorate(make):
        @wraps(make)
        def path_of(*arguments):
            path = FOLDER / ("-".join([make.__name__, *map(str, arguments)]) + suffix)
            if not path.exists():
                FOLDER.mkdir(parents=True, exist_ok=True)
                make(draft := path.with_name(f"draft-{path.name}"), *arguments)
                draft.rename(path)
            return path

        return path_of

    return decorate


def write_labels(path, clip_name, actions):
    """A manifest of one clip's (label, start, end)."""
    rows = [f"{clip_name},{label},{start_s},{end_s}" for label, start_s, end_s in actions]
    path.write_text("\n".join(["path,label,start,end", *rows]))


@kept(".mkv")
def recording(path, examples):
    frames = tasks.recording(WORK, 0, examples, room=0).frames()
    write_recording(path, ((x.time_s, x.within(SMALL)) for x in frames), FPS)


@kept(".csv")
def labels(path, examples):
    """Of a recording with so many examples of each action."""
    actions = tasks.recording(WORK, 0, examples, room=0).actions()
    write_labels(path, recording(examples).name, actions)


def teach_afresh(out, data, *options):
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"POLARACT_CACHE": empty}
        output("polaract", "teach", "--data", data, "--out", out, *options, env=environment)


@kept("")
def taught(path, *settings):
    teach_afresh(path, labels(5), "--fps", FPS, *(f"--set={x}" for x in settings))


def unseen(size=SMALL):
    """Work that the taught model hasn't seen. Its first `LAP_S` are the lap, which is replayed."""
    return tasks.recording(WORK, 1, 3, room=0, size=size)


def lap(size, fps=FPS):
    return islice(unseen(size).frames(fps), round(LAP_S * fps))


def lap_actions():
    return [
        (label, start_s, end_s) for label, start_s, end_s in unseen().actions() if end_s < LAP_S
    ]


def steps():
    return [label for label, _, _ in lap_actions()]


@kept(".npy")
def mosaics(path):
    """A 2448x2048 sensor's, with its noise."""
    shape = round(LAP_S * FPS), 2 * SENSOR_CELLS.height, 2 * SENSOR_CELLS.width
    frames = np.lib.format.open_memmap(path, "w+", np.uint8, shape)
    for frame in lap(SENSOR_CELLS):
        frames[frame.index] = frame.pixels()[..., 0]


@kept(".mkv")
def take(path, width):
    """As the service records that sensor."""
    frames = Clip(mosaics(), Layout.MOSAIC, FPS).frames(polarized=True)
    write_recording(path, ((x.time_s, x.within(Size(width, width))) for x in frames), FPS)


@kept(".yaml")
def procedure(path):
    path.write_text(f"steps: {steps()}")


@kept(".mkv")
def video(path, height):
    """As an IP camera sends it: H.264 at 25 fps, without B-frames, with a keyframe in 2 s."""
    size, rng = (height * 16 // 18 * 2, height), np.random.default_rng(0)
    options = {"preset": "veryfast", "bf": "0", "g": "50", "b": str(4e6 * height / 1080)}
    with av.open(path, "w", "matroska") as container:
        stream = container.add_stream("libx264", 25, options, width=size[0], height=size[1])
        for frame in lap(Size(612, 512), 25):
            picture = cv2.resize(frame.planes().mean(0), size).clip(max=250).astype(np.uint8)
            picture += rng.integers(0, 4, picture.shape, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())


@kept(".mkv")
def long_video(path, height, laps):
    """That video, so many times over."""
    with av.open(path, "w", "matroska") as long:
        for number in range(laps):
            with av.open(video(height)) as short:
                [stream] = short.streams
                copy = long.streams[0] if number else long.add_stream_from_template(stream)
                for packet in filter(lambda packet: packet.size, short.demux()):
                    packet.dts = packet.pts = packet.pts + round(number * LAP_S / stream.time_base)
                    packet.stream = copy
                    long.mux(packet)


@kept(".csv")
def long_labels(path, height, laps):
    actions = [
        (label, start_s + at_s, end_s + at_s)
        for label, start_s, end_s in lap_actions()
        for at_s in range(0, laps * LAP_S, LAP_S)
    ]
    write_labels(path, long_video(height, laps).name, sorted(actions, key=lambda x: x[1]))
