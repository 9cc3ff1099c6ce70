"""Tasks in which only polarization tells.

A seed's clips come as twins: their intensity is the same at every pixel and moment, so a model that
reads only intensity names at most half of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from polaract.clips.frame import Frame
from polaract.polarization.reduce import Size
from polaract.sources.simulated.optics import Light, through_pane
from polaract.sources.simulated.props import Finish
from polaract.sources.simulated.scene import Scene
from polaract.sources.simulated.script import SIZE, Action, Episode, episodes
from polaract.sources.simulated.tasks import FPS

Shot: TypeAlias = Callable[[float], Light]
"""The light at so many seconds into a clip."""

LENGTH_S = 3.2
LABELS = {
    "materials": ("glossy", "matte"),  # Of the part that a hand moves.
    "film": ("left_out", "placed"),  # A clear part, which a hand puts down or only seems to.
    "pane": ("left_to_right", "right_to_left"),  # Behind a pane, which mirrors the opposite move.
    "sorting": ("plastic_left", "card_left", "plastic_right", "card_right"),  # A sheet and its way.
}


def twin(task: str, label: str, seed: int, size: Size = SIZE) -> Iterator[Frame]:
    """Each seed has a room, a person and a part of its own."""
    shots = {"materials": _materials, "film": _film, "pane": _pane, "sorting": _sorting}[task](seed)
    scene, shot = Scene(seed, size=size), shots[LABELS[task].index(label)]
    for index in range(round(LENGTH_S * FPS)):
        yield replace(scene.filmed(partial(shot, index / FPS), index / FPS), index=index)


def _materials(seed: int) -> tuple[Shot, Shot]:
    return _moved(seed, Action.LEFT_TO_RIGHT, Finish.GLOSSY, Finish.MATTE)


def _sorting(seed: int) -> tuple[Shot, ...]:
    ways = Action.RIGHT_TO_LEFT, Action.LEFT_TO_RIGHT
    return tuple(shot for way in ways for shot in _moved(seed, way, Finish.PLASTIC, Finish.CARD))


def _moved(seed: int, way: Action, *finishes: Finish) -> tuple[Shot, Shot]:
    move = replace(_episode(seed, way), resting={})
    first, second = (_shot(Scene(seed, finish=finish), move) for finish in finishes)
    return first, partial(_as_bright_as, first, second)


def _film(seed: int) -> tuple[Shot, Shot]:
    scene, place = Scene(seed, finish=Finish.CLEAR), _episode(seed, Action.PLACE)
    left_out = _shot(scene, replace(place, thing=None))
    return left_out, partial(_as_bright_as, left_out, _shot(scene, place))


def _pane(seed: int) -> tuple[Shot, Shot]:
    rng = np.random.default_rng([seed, 7])
    tilt, azimuth = np.radians(rng.uniform(25, 60)), rng.uniform(0, np.pi)
    right, left = (
        _shot(Scene(own), _episode(own, Action(label)))
        for own, label in zip(rng.integers(2**62, size=2).tolist(), LABELS["pane"], strict=True)
    )
    return (
        lambda time_s: through_pane(right(time_s), left(time_s), tilt, azimuth),
        lambda time_s: through_pane(left(time_s), right(time_s), tilt, azimuth),
    )


def _episode(seed: int, action: Action) -> Episode:
    coming = episodes(seed, [action, Action.PLACE, Action.REMOVE])
    return next(episode for episode in coming if episode.action is action)


def _shot(scene: Scene, episode: Episode) -> Shot:
    start_s = (sum(episode.core_s) - LENGTH_S) / 2
    return lambda time_s: scene.light(episode, start_s + time_s)


def _as_bright_as(model: Shot, shot: Shot, time_s: float) -> Light:
    """The shot's DoP and AoP, with the model's intensity."""
    light = shot(time_s)
    return np.asarray(light * (model(time_s)[..., :1] / light[..., :1]))
