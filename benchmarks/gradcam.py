"""How often Grad-CAM's peak lies on the moving thing, in simulated scenes that are new to a bundle.

python -m benchmarks.gradcam models/demo
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from polaract.clips.frame import Frame
from polaract.polarization.layouts import Layout
from polaract.sources.simulated.scene import Scene
from polaract.sources.simulated.script import Action
from polaract_exporter.simulate import FPS, SceneClip
from polaract_exporter.stpnet.export import load_network
from polaract_exporter.stpnet.gradcam import explain

SEED, CLIPS_A_LABEL = 2, 15
THING_RADIUS, SLACK = 33, 15


def where_the_peak_lies(network, card, take, layer):
    scene, moments = Scene(take.seed), list(take.moments())
    planes = [np.moveaxis(scene.render(episode, at).planes(), 0, 2) for at, episode in moments]
    frames = [Frame(i, i / FPS, x.view, Layout.ANGLES) for i, x in enumerate(planes)]
    found = explain(network, card, lambda: frames, layer=layer)
    position, y, x = np.unravel_index(found.heat.argmax(), found.heat.shape)
    time_s, episode = moments[found.indices[position]]

    thing, hand = episode.thing_pose(time_s), episode.hand(time_s)
    if np.hypot(x - thing.x, y - thing.y) < THING_RADIUS * thing.scale + SLACK:
        return "the thing"
    sin, cos = np.sin(episode.arm_radians), np.cos(episode.arm_radians)
    along, across = (x - hand.x) * sin + (y - hand.y) * cos, (x - hand.x) * cos - (y - hand.y) * sin
    return "the hand or arm" if along > 0 and abs(across) < 45 * hand.scale + SLACK else "neither"


if __name__ == "__main__":
    network, card = load_network(Path(sys.argv[1]))
    actions = [action for action in Action if action is not Action.NONE]
    takes = [SceneClip.find(SEED, action, n) for action in actions for n in range(CLIPS_A_LABEL)]
    places = Counter(where_the_peak_lies(network, card, take, None) for take in takes)
    for place, count in places.most_common():
        print(f"{count:4} of {len(takes)}  {count / len(takes):.0%}  on {place}")
