"""A recipe says what to build, and how to train it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from polaract import SHIPPED_MODELS
from polaract.errors import SettingError
from polaract.labels.examples import Example
from polaract.polarization.layouts import SONY_CELL
from polaract.polarization.reduce import Size
from polaract.progress import console
from polaract.recognizers.actar.evidence import ActarMethod
from polaract.recognizers.bundle import Card, Sampling
from polaract.recognizers.history import Training
from polaract.settings import (
    CellOrder,
    Count,
    Location,
    Lowercase,
    Positive,
    Settings,
    WxH,
    parse_settings,
    read_yaml,
)
from polaract.training import rules

RECIPES = SHIPPED_MODELS / "recipes"

Input: TypeAlias = Annotated[Literal["raw", "stokes", "pol", "intensity"], Lowercase]
Share: TypeAlias = Annotated[float, Field(ge=0, lt=1)]


def _branches(value: Any) -> Any:
    """`raw+stokes` stacks two inputs as channels, and `raw|pol` gives each a branch."""
    if not isinstance(value, str):
        return value
    return [[name.strip() for name in branch.split("+")] for branch in value.split("|")]


class Recipe(Settings):
    """What every kind of model has."""

    description: str = ""
    frames: Annotated[int, Field(ge=1, le=1000)] = 35
    fps: Annotated[Positive, Field(le=1000)] = 4.5
    size: WxH = Size(408, 341)
    cell: CellOrder = SONY_CELL
    mirror: bool = False
    seed: Annotated[int, Field(ge=0)] = 0
    validation: Share = 0.2
    _chosen: tuple[str, ...] = PrivateAttr(())

    @property
    def chosen(self) -> tuple[str, ...]:
        """The keys that the user has set, by `--set` or in a recipe file of their own."""
        return self._chosen

    def choosing(self, **values: Any) -> Self:
        changed = self.checked(
            {key: getattr(self, key) for key in self.model_fields_set} | values, "recipe"
        )
        changed._chosen = (*self.chosen, *values)
        return changed

    def with_window_for(self, examples: list[Example], fewest: int, *rates: float) -> Self:
        """Unless the recipe sets a rate, the window is made about as long as a typical action.

        Where even the recordings' own rate is too low for that, timed actions get as few as
        `fewest` frames: a window that held several of them could not tell which is the latest.
        """
        if "fps" in self.model_fields_set:
            return self
        values: dict[str, Any] = {"fps": rules.choose_fps(examples, self.frames, *rates)}
        if any(example.timed for example in examples) and "frames" not in self.model_fields_set:
            wanted = round(1.25 * rules.typical_length_s(examples) * values["fps"])
            values["frames"] = min(max(wanted, fewest), self.frames)
        new = self.choosing(**values)
        console.print(f"To suit the actions, a window is {new.frames} frames at {new.fps:g} fps")
        return new

    def card(self, examples: list[Example], **fields: Any) -> Card:
        """With the event rules that the examples' lengths suggest."""
        window_s, files = (self.frames - 1) / self.fps, set(FILES)
        return Card(
            **self.model_dump(include=Card.model_fields.keys() - fields),
            **fields,
            events=rules.rules_for_clips(examples, window_s),
            shortest_clip_s=rules.shortest_clip_s(examples, window_s),
            training=Training(recipe=self.model_dump(mode="json", exclude=files)),
        )


class Layer(Settings):
    filters: Count
    time: Annotated[int, Field(ge=1, le=9)] = 3
    space: Annotated[int, Field(ge=1, le=7)] = 3
    stride: Count = 1
    pool: Count = 1


class StpNetRecipe(Recipe):
    kind: Literal["stpnet"] = "stpnet"
    sampling: Annotated[Sampling, Lowercase] = "centre"
    mask: Annotated[Literal["none", "supplied", "person"], Lowercase] = "none"
    inputs: Annotated[list[list[Input]], BeforeValidator(_branches)] = [["raw"]]
    shrink_to: Count | None = None
    flow_scales: list[Count] = []

    streams: bool = False
    backbone: str | None = None
    layers: list[Layer] = []
    norm: Annotated[Literal["batch", "instance"], Lowercase] = "batch"
    leak: Share = 0
    attention: bool = True
    pooling: Annotated[Literal["mean", "max"], Lowercase] = "mean"
    dense: list[Count] = [1024, 1024]
    dropout: Share = 0

    optimizer: Annotated[Literal["sgd", "adamw"], Lowercase] = "sgd"
    learning_rate: Positive = 1e-4
    clip_value: Positive | None = None
    weight_decay: Share = 0
    kernel_l2: Share = 0
    epochs: Count | None = None
    batch: Count = 8
    balance: Annotated[Literal["none", "weights", "sampling"], Lowercase] = "none"
    label_smoothing: Share = 0
    augment: bool = False
    refit: Share = 0
    drop_labels: bool = False

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if bool(self.layers) == bool(self.backbone):
            raise ValueError("give either layers or a backbone")
        if self.streams and (self.backbone or self.norm == "instance"):
            raise ValueError("streams: needs layers with batch normalization")
        if self.frames <= self.reach:
            raise ValueError(f"frames: these layers need {self.reach + 1} or more")
        return self

    @property
    def reach(self) -> int:
        """The frames that flow and unpadded layers use up."""
        return bool(self.flow_scales) + self.streams * sum(x.time - 1 for x in self.layers)

    @property
    def shrink(self) -> int:
        """The whole factor by which the graph first averages each plane down."""
        return max(round(self.size.width / (self.shrink_to or self.size.width)), 1)

    @property
    def service_shrinks(self) -> bool:
        """Whether step graphs take shrunk frames, so that a frame is reduced only once.

        A person's mask is found on the whole frame. And the service must be able to tell the
        factor from the two widths.
        """
        width = self.size.width
        return self.mask != "person" and width // (width // self.shrink) == self.shrink


class ActarRecipe(Recipe, ActarMethod):
    kind: Literal["actar"]
    frames: Annotated[int, Field(ge=3, le=1000)] = 35
    fps: Annotated[Positive, Field(le=1000)] = 10
    size: WxH = Size(640, 480)
    detector: Location | None = None
    pose: Location | None = None
    flow: Location | None = None
    coco_poses: Location | None = None
    backbone: str = "inception_resnet_v2"
    last_layer: str | None = None
    movement: bool = False
    keep: Annotated[float, Field(ge=0.5, lt=1)] | None = None
    epochs: Annotated[int, Field(ge=0)] = 0
    tuned_layers: Count | None = None
    learning_rate: Positive = 1e-3

    @property
    def method(self) -> ActarMethod:
        return ActarMethod(**self.model_dump(include=set(ActarMethod.model_fields)))


AnyRecipe: TypeAlias = StpNetRecipe | ActarRecipe
FILES = ("detector", "pose", "flow", "coco_poses")


def built_in() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(name: str, settings: Sequence[str] = ()) -> AnyRecipe:
    """A built-in name or a file, with KEY=VALUE settings on top."""
    values, chosen = _values(name, Path(), depth=0)
    given = parse_settings(settings)
    values, chosen = values | given, [*chosen, *given]
    kind = ActarRecipe if values.get("kind") == "actar" else StpNetRecipe
    recipe = kind.checked(values, f"recipe {name}", Path.cwd())
    recipe._chosen = tuple(chosen)
    return recipe


def _values(name: str, folder: Path, depth: int) -> tuple[dict[str, Any], list[str]]:
    """A recipe's values, and the keys that come from files that aren't built in."""
    path = RECIPES / f"{name}.yaml" if name in built_in() else folder / name
    if not path.is_file():
        raise SettingError(f"recipe {name} is no file, nor one of {', '.join(built_in())}")
    if depth > 8:
        raise SettingError(f"{path}: extends leads in a circle")
    values = {str(key).lower(): value for key, value in read_yaml(path).items()}
    values |= {key: path.absolute().parent / str(values[key]) for key in FILES if values.get(key)}
    parent = values.pop("extends", None)
    inherited, chosen = _values(str(parent), path.parent, depth + 1) if parent else ({}, [])
    return inherited | values, chosen if name in built_in() else [*chosen, *values]
