"""Measuring a clip's first frame, so that a set-up can be checked against a polarizer."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from pydantic import BaseModel

from polaract.cli.options import ClipArgument, JsonOption, png_writer, with_clip_options
from polaract.clips.frame import Frame
from polaract.clips.options import ClipOptions
from polaract.clips.reader import Clip
from polaract.errors import SettingError
from polaract.polarization.layouts import Layout, Planes, bare_planes
from polaract.polarization.stokes import aop_degrees, dop, stokes
from polaract.polarization.views import Box, overview


class Inspection(BaseModel):
    frames: int
    width: int
    height: int
    layout: Layout
    aop: float
    dop: float
    saturated: float | None
    lossy: bool


@dataclass(frozen=True)
class PixelRegion:
    """In the file's own pixels."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "PixelRegion":
        parts = [part.strip() for part in text.split(",")]
        if len(parts) != 4 or not all(map(str.isdecimal, parts)) or 0 in map(int, parts[2:]):
            raise SettingError(f"--region {text}: expected X,Y,W,H in whole pixels")
        return cls(*map(int, parts))

    def in_planes(self, frame: Frame) -> Box:
        height, width, _ = frame.pixels().shape
        x, y = self.x, self.y
        if frame.layout is Layout.QUAD and x < width and y < height:
            width, height = width // 2, height // 2
            x, y = x % width, y % height  # The same place in each tile.
        step = 2 if frame.layout.is_mosaic else 1
        right, bottom = x + self.width, y + self.height
        if (
            right > width
            or bottom > height
            or x // step == width // step
            or y // step == height // step
        ):
            raise SettingError(f"--region reaches beyond the picture or tile of {width}x{height}")
        return x // step, y // step, -(-right // step), -(-bottom // step)


def measure(clip: Clip, region: PixelRegion | None) -> tuple[Inspection, Planes, Box | None]:
    clip = replace(clip, fps=1000)
    with closing(clip.frames(polarized=True)) as frames:
        first = next(frames)
    planes, box = first.planes(), region.in_planes(first) if region else None
    part = np.s_[:, box[1] : box[3], box[0] : box[2]] if box else np.s_[:, :, :]
    vector = stokes(planes[part].mean(axis=(1, 2), dtype=np.float64))
    if (full := first.saturated()) is not None:
        full = bare_planes(full, first.layout, first.cell)[part] > 0
    findings = Inspection(
        frames=len(clip.times_s()),
        width=planes.shape[2],
        height=planes.shape[1],
        layout=first.layout,
        aop=float(aop_degrees(vector)),
        dop=float(dop(vector)),
        saturated=None if full is None else float(full.mean()),
        lossy=first.lossy,
    )
    return findings, planes, box


@with_clip_options
def inspect(
    clip: ClipArgument,
    options: ClipOptions,
    region: Annotated[str | None, typer.Option(help="X,Y,W,H in the file's pixels.")] = None,
    picture: Annotated[Path | None, typer.Option(help="A PNG to draw the frame into.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the polarization of a clip's first frame."""
    write = png_writer("--picture", picture, clip) if picture else None
    source = options.applied_to(Clip(clip))
    found, planes, box = measure(source, PixelRegion.parse(region) if region else None)
    if write:
        write(overview(planes, box))
    if as_json:
        print(found.model_dump_json())
        return
    print(f"frames     {found.frames}, {found.layout}, {found.width}x{found.height} an angle")
    doubt = ", which means little at so low a DoP" if found.dop < 0.05 else ""
    print(f"AoP        {found.aop:.1f} degrees{doubt}\nDoP        {found.dop:.3f}")
    print(f"saturated  {'unknown' if found.saturated is None else f'{found.saturated:.2%}'}")
    if found.lossy and found.layout is not Layout.INTENSITY:
        print("Note: the clip's lossy compression distorts polarization, so it can't be trusted")
