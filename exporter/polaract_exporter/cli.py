"""The `polaract-exporter` command. torch is slow to import, so commands import late."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from polaract.cli.evaluate import DataOption, SubjectsOption, evaluate, names_of
from polaract.cli.options import (
    BundleArgument,
    ClipArgument,
    ClusterOption,
    MaskOption,
    ZoneOption,
    command_line,
    png_writer,
    run,
    to_bundle,
    with_clip_options,
)
from polaract.clips.options import ClipOptions
from polaract.polarization.boxes import parse_zones
from polaract.recognizers.bundle import read_card
from polaract.settings import parse_size

app = command_line("Train, evaluate and convert models for polaract.")

Out = Annotated[Path, typer.Option(help="The folder to write.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", help="KEY=VALUE, in place of the recipe's.")
]


@app.command()
@with_clip_options
def train(
    recipe: Annotated[str, typer.Argument(help="A file, or a built-in name such as stpnet.")],
    data: DataOption,
    out: Out,
    options: ClipOptions,
    zones: ZoneOption = None,
    test_subjects: SubjectsOption = "",
    validation_subjects: SubjectsOption = "",
    settings: Overrides = None,
    start: Annotated[
        Path | None, typer.Option("--from", help="A bundle to start from.", callback=to_bundle)
    ] = None,
) -> None:
    """Train a model and write its bundle. Run the same command again to resume."""
    from polaract_exporter.recipe import load_recipe

    loaded = load_recipe(recipe, settings or [])
    from polaract_exporter.training import Data, train

    clips = Data(
        data,
        test_subjects=names_of(test_subjects),
        validation_subjects=names_of(validation_subjects),
        zones=parse_zones(zones or []),
        options=options,
    )
    results = train(loaded, clips, out, start).results
    for part, figures in {"validation": results.validation, "test": results.test}.items():
        if figures and figures.top1 is not None:
            print(f"{part} top-1: {figures.top1:.3f} on {figures.clips} clips")
        if figures and figures.events:
            print(
                f"{part} event F1 at overlap 0.25: {figures.events['overlaps']['0.25']['f1']:.3f}"
            )
    print(f"Wrote {out}")


app.command()(evaluate)


@app.command()
@with_clip_options
def export(
    bundle: Annotated[Path, typer.Argument(help="A bundle's folder.")],
    data: DataOption,
    options: ClipOptions,
    out: Annotated[Path | None, typer.Option(help="Another folder to write.")] = None,
    zones: ZoneOption = None,
) -> None:
    """Make a bundle's graphs anew from its weights, and check them on clips."""
    from polaract.labels.datasets import read_examples
    from polaract.recognizers.bundle_writing import drafted, write_card
    from polaract_exporter.stpnet.renewing import renew

    examples = read_examples(
        data, cell=read_card(bundle).cell, zones=parse_zones(zones or []), options=options
    )
    with drafted(out or bundle) as draft:
        write_card(draft, card := renew(bundle, examples, draft))
    print(f"Wrote {out or bundle}, within {card.results.export_difference:.1g} of torch")


@app.command()
@with_clip_options
def explain(
    bundle: BundleArgument,
    clip: ClipArgument,
    options: ClipOptions,
    out: Annotated[Path, typer.Option(help="The PNG to write.")] = Path("explanation.png"),
    mask: MaskOption = None,
    label: Annotated[str | None, typer.Option(help="Another than the predicted one.")] = None,
    layer: Annotated[int | None, typer.Option(help="Counted from 1.")] = None,
) -> None:
    """Draw what a model's answer rests on."""
    from polaract.clips.reader import Clip
    from polaract.pipeline.classify import frames_for
    from polaract_exporter.explaining import explain

    card, write = read_card(bundle), png_writer("--out", out, clip, mask)
    source = options.applied_to(Clip(clip, cell=card.cell, mask=mask))
    found, picture = explain(bundle, card, frames_for(card, source), label, layer)
    write(picture)
    print(f"Wrote {out}: {found}")


@app.command()
@with_clip_options
def compare(
    recipes: Annotated[list[str], typer.Argument(help="Recipes, or lists such as table1.")],
    data: DataOption,
    out: Out,
    test_subjects: Annotated[
        list[str], typer.Option(help="With commas between. Give it again for each further fold.")
    ],
    options: ClipOptions,
    validation_subjects: SubjectsOption = "",
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each recipe.")] = 3,
    zones: ZoneOption = None,
    settings: Overrides = None,
    cluster: ClusterOption = None,
) -> None:
    """Train several recipes, and write a table of their test scores. It resumes."""
    from polaract_exporter.comparison import compare, read_rows
    from polaract_exporter.training import Data

    clips = Data(
        data.absolute(),
        validation_subjects=names_of(validation_subjects),
        zones=parse_zones(zones or []),
        options=options,
    )
    folds = [replace(clips, test_subjects=names_of(names)) for names in test_subjects]
    print(compare(read_rows(recipes, settings or [], seeds), folds, out, cluster))


@app.command("import")
def import_(
    model: Annotated[Path, typer.Argument(help="An ONNX classifier of a window of frames.")],
    out: Out,
    labels: Annotated[str, typer.Option(help="In the model's order, with commas between.")],
    fps: Annotated[float, typer.Option(min=0.001, max=1000, help="The model's sampling rate.")],
    peak: Annotated[float, typer.Option(help="Its value for the brightest pixel: 1, 255, ...")],
    inputs: Literal["raw", "stokes", "intensity"] = "raw",
    axes: Literal["NCTHW", "NTCHW", "NTHWC"] = "NCTHW",
) -> None:
    """Wrap your own ONNX classifier as a bundle."""
    from polaract_exporter.importing import import_model

    card = import_model(model, out, names_of(labels), fps, inputs, axes, peak)
    print(f"Wrote {out}: {card.frames} frames of {card.size}")


@app.command()
def simulate(
    out: Out,
    clips: Annotated[
        int, typer.Option(min=1, help="Examples of each label, or minutes of idle time.")
    ] = 30,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other scenes.")] = 0,
    size: Annotated[str, typer.Option(help="In cells of the mosaic.")] = "408x341",
    glass: Annotated[float, typer.Option(min=0, max=1, help="The share of glass things.")] = 0.3,
    rooms: Annotated[
        Literal["own", "one", "by-label", "shuffled"],
        typer.Option(help="A table and lamp for each clip, for all, for each label, or mixed."),
    ] = "own",
    task: Annotated[
        Literal["table", "materials", "film", "pane", "sorting", "quick", "busy", "visits", "idle"],
        typer.Option(help="The first five are cut clips. The others are one recording with times."),
    ] = "table",
) -> None:
    """Write labelled footage of the simulated table scene, with a manifest."""
    from polaract_exporter.simulate import Simulation

    Simulation(out, seed, parse_size(size), glass, rooms, task).write(clips)
    written = f"{8 * clips} simulated clips" if task == "table" else f"the simulated task {task}"
    print(f"Wrote {written} to {out}")


@app.command()
def fetch() -> None:
    """Download all pretrained parts now, for work without a network."""
    from polaract_exporter.pretrained import PARTS

    for part in PARTS:
        print(part.fetch())


def main() -> None:
    run(app)
