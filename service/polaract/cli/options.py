"""What the commands share: their options, and an error message in place of a traceback."""

import functools
import inspect
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from polaract.clips.options import ClipOptions
from polaract.errors import PolaractError, SettingError, in_words
from polaract.polarization.layouts import Layout
from polaract.polarization.views import Picture, png
from polaract.recognizers.bundle import bundle_at


def to_bundle(path: Path | None) -> Path | None:
    return path and bundle_at(path)


ClipArgument = Annotated[Path, typer.Argument(help="A video, array, TIFF, folder or zip.")]
LayoutOption = Annotated[
    Layout | None,
    typer.Option(case_sensitive=False, help="Where the angles lie. One-plane files need it."),
]
FpsOption = Annotated[
    float | None, typer.Option(help="The clips' frame rate, where they have no timestamps.")
]
MaskOption = Annotated[
    Path | None, typer.Option(help="A clip of masks, for a model that was trained on masks.")
]
ClusterOption = Annotated[
    str | None,
    typer.Option(help="Spread the work over the Ray cluster whose head is at HOST:PORT."),
]
_BUNDLE_HELP = "A bundle's folder, or demo."
BundleOption = Annotated[Path, typer.Option("--model", help=_BUNDLE_HELP, callback=to_bundle)]
BundleArgument = Annotated[Path, typer.Argument(help=_BUNDLE_HELP, callback=to_bundle)]
DeviceOption = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where the model runs.")]
ZoneOption = Annotated[
    list[str] | None,
    typer.Option("--zone", help="NAME=X,Y,W,H: a part of the picture, in fractions of it."),
]
CheckPictureOption = Annotated[
    bool, typer.Option(help="Leave out frames that hold no signal, and report doubtful ones.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def with_clip_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command a flag for each field of ClipOptions, and passes them on as `options`."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in ClipOptions.model_fields}
        command(**arguments, options=ClipOptions.checked(given, "the options"))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    flags = ClipOptions.parameters(
        lambda text: typer.Option(help=text, case_sensitive=False, rich_help_panel="Reading clips")
    )
    with_flags.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in [*own, *flags]}
    return with_flags


def png_writer(flag: str, path: Path, *inputs: Path | None) -> Callable[[Picture], object]:
    """Returns the function that writes the picture. It refuses at once to overwrite footage."""
    if path.is_file():
        places = (path, *path.resolve().parents)  # A clip may be a folder of pictures.
        if any(x and x.exists() and x.samefile(place) for x in inputs for place in places):
            raise SettingError(f"{flag} {path} would overwrite the clip; choose another name")
        if path.suffix.lower() != ".png":
            raise SettingError(f"{flag} {path} exists and is no .png file; choose another name")
    return lambda picture: path.write_bytes(png(picture))


def command_line(summary: str) -> typer.Typer:
    return typer.Typer(help=summary, no_args_is_help=True, pretty_exceptions_enable=False)


def run(app: typer.Typer) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    logging.getLogger("polaract").setLevel(logging.INFO)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        app()
    except (PolaractError, OSError) as error:
        flags = [f"--{x}" for x in getattr(error, "needs", []) if x in ClipOptions.model_fields]
        hint = f" ({' and '.join(flags).replace('_', '-')} on the command line)" if flags else ""
        sys.exit(f"Error: {in_words(error)}{hint}")
    except ModuleNotFoundError as error:
        extra = {"onnxruntime": "cpu", "ray": "cluster"}.get(error.name or "", "train")
        sys.exit(f"Error: {error.name} is missing; install polaract with its `{extra}` extra")
