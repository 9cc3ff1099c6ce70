"""A bundle's events on new simulated scenes, served from the GigE rig in real time.

python -m benchmarks.events_live BUNDLE [CAMERAS]
"""

import tests  # noqa: F401  Enters a network namespace, which must come before any thread.

# isort: split
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from benchmarks.events import SCENE_S, outcomes
from polaract.polarization.reduce import Size
from polaract.recognizers.bundle import read_card
from polaract.sources.simulated.scene import Scene
from polaract.sources.simulated.script import Action, episodes
from polaract.sources.simulated.tasks import Footage
from tests.gige.rig import Camera, build_producer
from tests.programs import serving

SIZE, FIRST_SEED, STILL_S = Size(204, 170), 300, 8


class Announced(NamedTuple):
    label: str
    announced_s: float


def scene(seed, fps):
    """Returns its actions and its mosaics. It starts and ends with a still table."""
    script = list(takewhile(lambda episode: episode.end_s < SCENE_S, episodes(seed)))
    footage = Footage(Scene(seed, size=SIZE), script, 0, SCENE_S + 2 * STILL_S)
    mosaics = [frame.pixels().tobytes() for frame in footage.frames(fps)]
    actions = [episode for episode in script if episode.action is not Action.NONE]
    return actions, mosaics[:1] * round(STILL_S * fps) + mosaics


def heard(server, names, fps):
    """Returns each camera's events, with the scene's time at which each was announced."""
    for name in names:
        server.reaches(name, "streaming")
    zeros_s = {x: time.monotonic() - server.camera(x)["frames"] / fps + STILL_S for x in names}
    events, end_s = {name: {} for name in names}, max(zeros_s.values()) + SCENE_S + STILL_S
    with server.stream() as stream:
        for message in takewhile(lambda _: time.monotonic() < end_s, map(json.loads, stream)):
            if message["type"] == "event":
                own, now_s = events[name := message["camera"]], time.monotonic() - zeros_s[name]
                own.setdefault(message["id"], Announced(message["label"], now_s))
                if message["withdrawn"]:
                    del own[message["id"]]
    return [list(own.values()) for own in events.values()]


def main(bundle, count, folder):
    fps, names = read_card(bundle).fps, [str(number + 1) for number in range(count)]
    actions, mosaics = zip(*(scene(FIRST_SEED + n, fps) for n in range(count)), strict=True)
    source = {"type": "genicam", "producer": build_producer(folder), "layout": "mosaic"}
    cameras = {x: {"source": source | {"serial": x}, "model": bundle.name} for x in names}
    with ExitStack() as stack:
        for name, own in zip(names, mosaics, strict=True):
            size, address = (2 * side for side in SIZE), f"127.0.0.{name}"
            stack.enter_context(Camera(own, *size, serial=name, address=address, fps=fps))
        server = stack.enter_context(serving(folder, {"models": bundle.parent, "cameras": cameras}))
        events = heard(server, names, fps)
        skipped = sum(server.camera(name)["windows_skipped"] for name in names)
    right = [event is not None for _, event in outcomes(zip(actions, events, strict=True))]
    print(f"exactly one event, and the right one: {sum(right)} of {len(right)} actions")
    print(f"events: {sum(map(len, events))}; windows skipped: {skipped}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 4, Path(name))
