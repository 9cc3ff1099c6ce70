"""A bundle is a folder of ONNX graphs, described by its `model.json`."""

import json
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from polaract.errors import BundleError
from polaract.polarization.layouts import SONY_CELL
from polaract.polarization.reduce import Reduction
from polaract.settings import CellOrder, Positive, WxH, describe

FORMAT_VERSION = 1
CARD = "model.json"

Sampling: TypeAlias = Literal["sliding", "centre", "even"]


class Card(BaseModel):
    """What a model reads and answers, and how it came to be."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: Literal["stpnet", "actar"] = "stpnet"
    description: str = ""
    labels: list[str] = Field(min_length=2)
    frames: int = Field(ge=1, le=1000, description="Frames in a window")
    fps: Positive = Field(le=1000, description="The rate at which frames are picked")
    size: WxH = Field(description="Of each reduced plane")
    inputs: list[str] = Field(description="What the graph computes from the four planes")
    streams: bool = Field(description="Whether each frame is computed once, for all its windows")
    sampling: Sampling = Field(
        default="sliding", description="Which frames decide a whole clip's label"
    )
    mask: Literal["none", "supplied", "person"] = "none"
    cell: CellOrder = Field(
        default=SONY_CELL, description="By which the training mosaics were split"
    )
    method: dict[str, Any] = Field(default={}, description="Settings of this kind of model")
    parts: dict[str, dict[str, str]] = Field(default={}, description="Pretrained, with licences")
    training: dict[str, Any] = {}
    results: dict[str, Any] = {}

    @property
    def polarized(self) -> bool:
        return self.inputs != ["intensity"]

    @property
    def reduction(self) -> Reduction:
        return Reduction(self.size, for_people=self.kind == "actar")


def read_card(bundle: Path) -> Card:
    path = bundle / CARD
    if not path.is_file():
        hint = f"; did you mean models/{bundle}?" if ("models" / path).is_file() else ""
        raise BundleError(f"{bundle} is no bundle: there is no {CARD} in such a folder{hint}")
    try:
        values = json.loads(path.read_bytes())
        if (version := values["format_version"]) > FORMAT_VERSION:
            raise BundleError(
                f"{path} has format {version}, and this polaract reads up to {FORMAT_VERSION}; "
                "upgrade polaract"
            )
        return Card.model_validate(values)
    except ValidationError as error:
        raise BundleError(f"{path}: {describe(error.errors())}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{path} is not a JSON object with a format_version: {error}") from error


def served_files(bundle: Path) -> list[Path]:
    return [bundle / CARD, *sorted(bundle.glob("*.onnx"))]


def find_bundles(folder: Path) -> dict[str, Path]:
    """By name. Hidden folders are bundles that are still being written."""
    cards = sorted(folder.glob(f"[!.]*/{CARD}"))
    return {card.parent.name: card.parent for card in cards}
