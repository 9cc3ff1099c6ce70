"""The table, the things on it and the hand: each a height map, shaded once."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

import cv2
import numpy as np

from polaract.sources.simulated.optics import Lamp, Light, Map, glint, normals, shade, transmit
from polaract.sources.simulated.script import SIZE

Rod: TypeAlias = tuple[tuple[float, float], tuple[float, float], float, float]


class Finish(StrEnum):
    MATTE = "matte"
    GLOSSY = "glossy"
    CLEAR = "clear"  # Glass, or a crumpled film.
    PLASTIC = "plastic"  # A glossy sheet, held at a slant.
    CARD = "card"  # A matte one.


@dataclass(frozen=True)
class Sprite:
    layers: Light  # (H, W, 4): its own S0, S1 and S2, then how much of a pixel it covers.
    anchor: tuple[float, float]
    height: float  # Pixels above the table, which sets its shadow.
    passes: Light | None = None  # Glass only: what it makes of the light behind it.


def table(rng: np.random.Generator, lamp: Lamp) -> Light:
    y, x = np.mgrid[: SIZE.height, : SIZE.width].astype(np.float32)
    turn = rng.choice([0, np.pi / 2]) + rng.normal(0, 0.08)
    u, v = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)

    def noise(across: float, down: float | None = None) -> Map:
        return _noise(rng, x.shape, across, down or across)

    match rng.integers(4):
        case 0:  # Boards of wood.
            board, within = np.divmod(v + 1000, rng.uniform(70, 130))
            rings = np.sin(
                v * rng.uniform(0.35, 0.7) + 3.2 * noise(110) + 0.3 * noise(22) + board**2
            )
            fibres = noise(40, 1.5) if abs(turn) < 0.8 else noise(1.5, 40)
            pattern = 0.1 * rings + 0.07 * fibres + 0.08 * np.sin(board * 12.9)
            pattern -= 0.5 * np.exp(-within.clip(max=9))
        case 1:  # A cutting mat.
            pitch = rng.uniform(20, 32)
            lines = [np.exp(-((w % pitch - pitch / 2) ** 2).clip(max=9)) for w in (u, v)]
            pattern = 0.7 * np.maximum(*lines) + 0.03 * noise(2) + 0.03 * noise(60) - 0.25
        case 2:  # Marble.
            veins = np.sin((u + v) / 70 + 1.1 * noise(90) + 0.35 * noise(24) + 0.1 * noise(6))
            pattern = 0.2 - 0.45 * np.exp(-6 * abs(veins)) + 0.05 * noise(30) + 0.03 * noise(3)
        case _:  # A checked cloth.
            checks = sum(np.tanh(5 * np.sin(w / 11)) for w in (u, v))
            pattern = rng.uniform(0.05, 0.13) * checks + 0.04 * (noise(14, 1) + noise(1, 14))

    # A lens sees the edges of a flat table at a slant, as it would see a dome from afar.
    radius2 = (x - rng.uniform(0, SIZE.width)) ** 2 + (y - rng.uniform(0, SIZE.height)) ** 2
    relief = 0.4 * pattern - radius2 / 1100
    albedo = rng.uniform(0.25, 0.5) * (1 + pattern)
    return shade(normals(relief.astype(np.float32)), albedo, rng.uniform(0, 0.7), lamp)


def thing(seed: int, lamp: Lamp, glass_share: float, finish: Finish | None = None) -> Sprite:
    rng = np.random.default_rng(seed)
    glass = rng.random() < glass_share
    y, x = np.mgrid[-96:96, -96:96].astype(np.float32) / 2  # Twice as fine, for when it is lifted.
    turn, r = rng.uniform(0, np.pi), rng.uniform(23, 33)
    u, v = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    radius = np.hypot(x, y)
    match rng.integers(5):
        case 0:  # A ball.
            inside, height = r - radius, _dome(r - radius, r)
            print_ = abs(u + 0.3 * height) < r / 5
        case 1:  # A mug.
            handle = 3.5 - abs(np.hypot(u - r, v) - 9) - 20 * (radius < r - 2)
            inside = np.maximum(r - radius, handle)
            height = _dome(4.5 - abs(radius - r + 4.5), 4.5) + _dome(handle, 3.5) + radius**2 / 70
            print_ = radius < r - 9
        case 2:  # A box.
            inside = 6 - np.hypot((abs(u) - r + 4).clip(min=0), (abs(v) - 0.7 * r + 6).clip(min=0))
            height = _dome(inside, 6)
            print_ = (abs(u) < r / 1.8) & (abs(v) < r / 2.6) & (np.sin(u * 0.9) < 0.5)
        case 3:  # A bottle on its side.
            body = _capsule(u, v, (-r * 0.7, 0), (r * 0.2, 0), r / 2, r / 2)
            neck = _capsule(u, v, (0, 0), (r * 1.15, 0), r / 4.5, r / 4.5)
            inside, height = np.maximum(body[0], neck[0]), np.maximum(body[1], neck[1])
            print_ = abs(u + r / 4) < r / 3
        case _:  # A roll of tape.
            inside = r / 3.6 - abs(radius - r * 0.75)
            height, print_ = _dome(inside, r / 3.6), radius < r * 0.6

    normal = normals((2 * height).astype(np.float32))
    cover = (2 * inside + 0.5).clip(0, 1)
    fingertips = (96, 140)  # Where a part with a finish is held, so that it shows.
    if finish is Finish.CLEAR:
        if film := rng.random() < 0.5:
            normal = normals(7 * _noise(rng, x.shape, 22, 22))
        passes = transmit(normal, surfaces=2 if film else 4)
        return _sprite(glint(normal, lamp), cover, fingertips, 10, passes)
    if finish in (Finish.PLASTIC, Finish.CARD):
        normal = normals(2 * u * np.tan(np.radians(rng.uniform(35, 55))))
        cover = (2 * np.minimum(1.2 * r - abs(u), r - abs(v))).clip(0, 1)
    if finish:
        grey = rng.uniform(0.1, 0.3) * (1 + 0.5 * print_)
        glossy = finish in (Finish.GLOSSY, Finish.PLASTIC)
        return _sprite(shade(normal, grey, glossy, lamp), cover, fingertips, 10)
    if glass:
        return _sprite(glint(normal, lamp), cover, (96, 96), 10, transmit(normal, surfaces=4))
    body_albedo, print_albedo = rng.permutation([rng.uniform(0.03, 0.2), rng.uniform(0.55, 0.9)])
    albedo = body_albedo + print_ * (print_albedo - body_albedo)
    return _sprite(shade(normal, albedo, rng.uniform(0.3, 1), lamp), cover, (96, 96), 10)


def hand(seed: int, lamp: Lamp, arm_radians: float, grip: float) -> Sprite:
    """An arm that reaches up from the bottom of the picture. The anchor is between its fingers."""
    rng = np.random.default_rng([seed, 3])
    side, build = rng.choice([-1, 1]), rng.uniform(0.9, 1.1)
    skin, cloth, cuff = rng.uniform(0.25, 0.75), rng.uniform(0.06, 0.6), rng.uniform(125, 190)
    lean = round(440 * np.tan(arm_radians))
    left = min(lean, 0) - 75
    y, x = np.mgrid[-40:400, left : max(lean, 0) + 75].astype(np.float32)
    cos, sin = float(np.cos(arm_radians)), float(np.sin(arm_radians))
    u, v = (x * cos - y * sin) * float(side / build), (x * sin + y * cos) / float(build)

    bones: list[Rod] = [
        ((-9, 66), (-5, 92), 18, 17),
        ((12, 66), (6, 92), 18, 17),
        ((0, 104), (0, 520), 19, 38),
    ]
    spread, curl = 1.5 - 0.45 * grip, 17 * grip
    for knuckle, tip in ((-18, -4), (-5, -12), (8, -7), (21, 7)):
        joint = (knuckle * (spread + 0.1) + 5, 25 + tip / 2 + curl / 3)
        bones += [
            ((knuckle + 1, 58), joint, 8, 6.5),
            (joint, (knuckle * spread + 9, tip + curl), 6.5, 5.3),
        ]
    thumb = (-42 + 6 * grip, 58)
    bones += [((-13, 90), thumb, 13, 8), (thumb, (-53 + 23 * grip, 32 - 6 * grip), 8, 6)]

    inside, mass = np.full_like(u, -9), np.zeros_like(u)
    for start, end, first, last in bones:
        depth, bulge = _capsule(u, v, start, end, first, last)
        inside, mass = np.maximum(inside, depth), mass + bulge**5
    folds = _noise(rng, u.shape, 26, 9)
    sleeve_inside, sleeve = _capsule(u, v, (0, cuff), (0, 520), 28, 46)
    sleeve_inside = np.minimum(sleeve_inside + 0.8 * folds, v - cuff)
    clothed = sleeve_inside > 0
    height = np.where(clothed, sleeve + 1.6 * folds, cv2.GaussianBlur(mass**0.2, (0, 0), 1))
    albedo = np.where(clothed, cloth * (1 + 0.12 * np.tanh(3 * np.sin(u / 2.5))), skin)
    light = shade(normals(height), albedo * (1 + 0.02 * _noise(rng, u.shape, 4, 4)), 0.12, lamp)
    return _sprite(light, (np.maximum(inside, sleeve_inside) + 0.5).clip(0, 1), (-left, 40), 18)


def passer_by(seed: int, lamp: Lamp) -> Sprite:
    """A head and shoulders, from above."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[-130:130, -70:70].astype(np.float32)
    inside, shoulders = _capsule(x, y, (0, -75), (0, 75), 45, 45)
    head = _dome(44 - np.hypot(x - 8, y), 44)
    folds = _noise(rng, x.shape, 14, 14)
    albedo = np.where(head > 0, rng.uniform(0.05, 0.4), rng.uniform(0.08, 0.7)) * (1 + 0.1 * folds)
    light = shade(normals(shoulders + head + 1.5 * folds), albedo, 0.1, lamp)
    return _sprite(light, (inside + 0.5).clip(0, 1), (70, 130), 60)


def _sprite(
    light: Light, cover: Map, anchor: tuple[int, int], height: float, passes: Light | None = None
) -> Sprite:
    layers = np.dstack([light * cover[..., None], cover]).astype(np.float32)
    if passes is not None:
        passes = (passes * cover[..., None]).astype(np.float32)
    return Sprite(layers, anchor, height, passes)


def _noise(rng: np.random.Generator, shape: tuple[int, ...], across: float, down: float) -> Map:
    coarse = rng.standard_normal((int(shape[0] / down) + 2, int(shape[1] / across) + 2), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _dome(inside: Map, radius: Map | float) -> Map:
    """The height of a rounded edge, `inside` pixels from the outline."""
    depth = np.clip(inside, 0, radius)
    return np.asarray(np.sqrt(depth * (2 * radius - depth)))


def _capsule(
    u: Map, v: Map, start: tuple[float, float], end: tuple[float, float], first: float, last: float
) -> tuple[Map, Map]:
    """Depth inside the outline, and height, of a rod whose radius runs from `first` to `last`."""
    du, dv = end[0] - start[0], end[1] - start[1]
    along = (((u - start[0]) * du + (v - start[1]) * dv) / (du * du + dv * dv)).clip(0, 1)
    radius = first + (last - first) * along
    inside = radius - np.sqrt((u - start[0] - along * du) ** 2 + (v - start[1] - along * dv) ** 2)
    return inside, _dome(inside, radius)
