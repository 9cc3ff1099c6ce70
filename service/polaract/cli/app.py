"""The `polaract` command. Each imports only what it needs, so that all start quickly."""

from pathlib import Path
from typing import Annotated

import typer

import polaract
from polaract.cli.calibrate import calibrate
from polaract.cli.cameras import cameras
from polaract.cli.classify import classify
from polaract.cli.evaluate import evaluate
from polaract.cli.inspect import inspect
from polaract.cli.options import (
    DeviceOption,
    FpsOption,
    JsonOption,
    LayoutOption,
    command_line,
    to_bundle,
)
from polaract.cli.serve import serve
from polaract.cli.teach import explain, teach
from polaract.recognizers.bundle import DEMO, bundle_at

app = command_line("Live action recognition for polarization cameras.")


@app.callback(invoke_without_command=True)
def _version(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(polaract.__version__)
        context.exit()


for command in (serve, teach, classify, evaluate, explain, inspect, calibrate, cameras):
    app.command()(command)


@app.command()
def check(config: Annotated[Path, typer.Option(help="The configuration file.")]) -> None:
    """Check a configuration, its models and its files, without opening a camera."""
    from polaract.cli.check import check
    from polaract.config import read_config

    print(*check(read_config(config)), "The configuration is good.", sep="\n")


@app.command()
def backup(
    out: Annotated[Path, typer.Argument(help="A new folder, which gets `data` and `models`.")],
    config: Annotated[Path | None, typer.Option(help="The service's configuration file.")] = None,
    data: Annotated[Path | None, typer.Option(help="The data folder, if not that one's.")] = None,
    models: Annotated[Path | None, typer.Option(help="The models folder, likewise.")] = None,
) -> None:
    """Copy the events, recordings, marks, zones and models. It is safe while the service runs."""
    from polaract.config import Config, read_config
    from polaract.storage.backup import back_up

    settings = read_config(config) if config else Config()
    data, models = data or settings.data, models or settings.models
    back_up(data, models, out)
    print(f"Copied {data} to {out / 'data'}, and {models} to {out / 'models'}.")
    print("To restore them, stop the service, move those folders away, and put the copies there.")


@app.command()
def bench(
    bundle: Annotated[
        Path | None,
        typer.Option(
            "--model",
            help="A bundle. Without one, it times a model that it teaches, and the demo.",
            callback=to_bundle,
        ),
    ] = None,
    clip: Annotated[Path | None, typer.Option(help="In place of the simulated scene.")] = None,
    layout: LayoutOption = None,
    fps: FpsOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Time a prediction, and say how many cameras this machine would hold."""
    from polaract.cli.bench import SENSOR, bench, stations_held
    from polaract.clips.reader import Clip

    with_stations, bundle = not (bundle or clip), bundle or bundle_at(Path(DEMO))
    costs = bench(bundle, device, Clip(clip, layout, fps) if clip else None)
    if with_stations:
        costs.stations = stations_held()
    if as_json:
        print(costs.model_dump_json())
        return
    if costs.stations is not None:
        print(f"{costs.cores} cores would hold about {costs.stations} busy stations, each with")
        print(f"a camera of {SENSOR}, a taught model at 12.5 fps, and event clips.\n")
    print(f"One prediction of {bundle.name}, on one {costs.device.upper()} thread:")
    whole = "window.onnx" if (bundle / "window.onnx").exists() else "afresh"
    print(f"  streamed     {costs.streamed_ms:8.2f} ms, in {costs.precision}")
    print(f"  {whole:12} {costs.window_ms:8.2f} ms, in float32")
    print(f"The model alone is {costs.ratio:.0f} times cheaper streamed.")
    print(f"An 8-bit mosaic of {SENSOR} takes {costs.capture_ms:.2f} ms to copy and reduce.")
    print(
        f"{costs.cores} cores would hold about {costs.cameras} such cameras at {costs.fps:g} fps,"
    )
    print(f"or {costs.cameras_with_clips} with event clips. A camera's driver comes on top.")
