"""What a user can say of a file. Commands, REST, `file` sources and manifests share these names."""

from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from polaract.clips.reader import OPTIONS, Clip
from polaract.polarization.layouts import Layout
from polaract.polarization.pixel_formats import pixel_format
from polaract.settings import CellOrder, Location, Positive, Settings, WxH


def _axes(text: str) -> str:
    letters = "".join(filter(str.isalnum, text)).upper()
    axes = letters.translate(str.maketrans("YXNFA", "HWTTC"))
    if len(set(axes)) < len(axes) or not {*"HW"} <= {*axes} <= {*"TCHW"}:
        raise ValueError("expected a letter for each axis, out of T, C, H and W, such as HWT")
    return axes


def _pixel_format(text: str) -> str:
    name = text.strip().lower()
    for word in (
        "Mono",
        "Polarize",
        "Angles",
        "Packed",
        "BayerRG",
        "BayerGR",
        "BayerGB",
        "BayerBG",
    ):
        name = name.replace(word.lower(), word)
    if not pixel_format(name):
        raise ValueError("expected a GenICam name, such as Mono8, Mono12, Mono12p or Polarized8")
    return name


def _color_range(value: Any) -> str:
    name = str(value).strip().lower()
    return {"pc": "full", "tv": "limited"}.get(name, name)


class SensorOptions(Settings):
    """Any clip and any source has these."""

    calibration: Annotated[Location, AfterValidator(Path.absolute)] | None = Field(
        default=None, description="A file from polaract calibrate"
    )
    black_level: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = Field(
        default=None, description="What a pixel reads in the dark, in counts"
    )


class ClipOptions(SensorOptions):
    """Each is needed only where the file doesn't say it, and the error then asks for it by name."""

    layout: Layout | None = Field(None, description="How a one-plane picture holds the angles")
    fps: Positive | None = Field(None, description="The frame rate, in place of any timestamps")
    cell: CellOrder | None = Field(None, description="A mosaic's angles, by rows: 90,45,135,0")
    axes: Annotated[str, AfterValidator(_axes)] | None = Field(
        None, description="An array's axes, such as HWT: time, channel (angle), height, width"
    )
    series: str | None = Field(
        None, description="Which array or run of pictures to read, where there are several"
    )
    frame_size: WxH | None = Field(None, description="Of raw frames, such as 2448x2048")
    pixel_format: Annotated[str, AfterValidator(_pixel_format)] | None = Field(
        None, description="Of raw frames, such as Mono8, Mono12 (in 16 bits) or Mono12p"
    )
    color_range: Annotated[Literal["full", "limited"], BeforeValidator(_color_range)] | None = (
        Field(None, description="Whether a YUV video's levels are 0 to 255, or 16 to 235")
    )

    @classmethod
    def parameters(cls, declared: Callable[[str], object]) -> list[Parameter]:
        """The fields as a function's parameters, which is how Typer and FastAPI take them.

        `declared` makes the library's own declaration out of a field's description.
        """
        kinds: dict[str, Any] = {"layout": Layout, "fps": float, "black_level": float}
        return [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[
                    kinds.get(name, str) | None, declared(field.description or "")
                ],
            )
            for name, field in cls.model_fields.items()
        ]

    def applied_to(self, clip: Clip) -> Clip:
        """The clip with each option that is given. It keeps its own values for the others."""
        values = {name: getattr(self, name) for name in OPTIONS}
        return replace(clip, **{name: v for name, v in values.items() if v is not None})
