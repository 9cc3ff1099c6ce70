"""`polaract teach`, and `polaract explain` for the models that it writes."""

from pathlib import Path
from typing import Annotated

import typer

from polaract.cli.evaluate import DataOption, SubjectsOption, names_of
from polaract.cli.options import (
    BundleOption,
    ClipArgument,
    JsonOption,
    ZoneOption,
    png_writer,
    to_bundle,
    with_clip_options,
)
from polaract.clips.options import ClipOptions
from polaract.errors import SettingError
from polaract.heap import keep_all_freed_memory
from polaract.polarization.boxes import parse_zones
from polaract.settings import parse_settings


@with_clip_options
def teach(
    data: DataOption,
    out: Annotated[Path, typer.Option(help="The bundle's folder. A model there is added to.")],
    options: ClipOptions,
    zones: ZoneOption = None,
    test_subjects: SubjectsOption = "",
    features: Annotated[
        Path | None,
        typer.Option(
            metavar="BUNDLE",
            help="A trained STP-Net, on whose features to teach.",
            callback=to_bundle,
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            help="KEY=VALUE, such as mirror=true. Also: polarization, keep, fps, "
            "drop_labels, start_over.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Teach a model your own actions, from about five examples of each."""
    from polaract.library.models import report_of
    from polaract.recognizers.bundle_writing import check_destination
    from polaract.recognizers.history import DataSet
    from polaract.training.teaching import teacher

    keep_all_freed_memory()
    given = parse_settings(settings or [])
    subjects = {"test_subjects": names_of(test_subjects)}
    chosen = teacher.TeachOptions.checked(subjects | given, "--set")
    check_destination(out)
    data_set = DataSet(path=data, zones=parse_zones(zones or []), options=options)
    card = teacher.teach(data_set, out, chosen, network=features)
    if as_json:
        print(card.model_dump_json())
        return
    counts = ", ".join(f"{label} ({n})" for label, n in sorted(card.training.examples.items()))
    print(f"Wrote {out}, taught {counts}.", report_of(card, full_paths=True), sep="\n")


@with_clip_options
def explain(
    clip: ClipArgument,
    bundle: BundleOption,
    out: Annotated[Path, typer.Option(help="The PNG to write.")],
    options: ClipOptions,
    label: Annotated[str | None, typer.Option(help="Another than the predicted one.")] = None,
) -> None:
    """Draw where and when a taught model finds its evidence in a clip."""
    from polaract.clips.reader import Clip
    from polaract.pipeline.classify import frames_for
    from polaract.recognizers.bundle import read_card
    from polaract.recognizers.taught import explaining

    if (card := read_card(bundle)).kind != "taught":
        raise SettingError(f"{bundle} is of the kind {card.kind}; use polaract-exporter explain")
    write = png_writer("--out", out, clip)
    frames = frames_for(card, options.applied_to(Clip(clip, cell=card.cell)))
    found = explaining.explain(bundle, card, frames, label)
    write(found.picture())
    print(f"Wrote {out}: {found.label}")
