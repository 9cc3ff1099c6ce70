"""Our own clips: lossless video in Matroska, four tiles a frame, tagged with the angles' order."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from polaract.clips.coding import CodedFrame, Encoder
from polaract.clips.containers import open_container
from polaract.clips.matroska import write_matroska
from polaract.errors import ClipError
from polaract.files import sync
from polaract.polarization.layouts import ANGLES, SONY_CELL, Cell, Layout, Planes

FORMAT_VERSION = 2  # Format 1 is FFV1.

_EVENT_TAG = "POLARACT_EVENT_S"
CALIBRATED_TAG = "POLARACT_CALIBRATED"


def partial_file(path: Path) -> Path:
    """Where a recording is while it is written. If its writer is killed, that can still be read."""
    return path.with_name(f".{path.name}.part")


def write_recording(
    path: Path,
    frames: Iterable[tuple[float, Planes]],
    fps: float,
    event_s: float | None = None,
    layout: Layout = Layout.INTENSITY,
) -> None:
    """As `write_coded`, from four planes or one, of uint8 or uint16."""
    encoder = Encoder()
    write_coded(path, ((at_s, encoder.of_planes(x)) for at_s, x in frames), fps, event_s, layout)


def write_coded(
    path: Path,
    frames: Iterable[tuple[float, CodedFrame]],
    fps: float,
    event_s: float | None = None,
    layout: Layout = Layout.INTENSITY,
) -> None:
    """Writes (time in seconds, frame), which must all have one format.

    `path` appears only when it is whole. After an error, `partial_file` holds the frames before
    it, as after a kill. For an event's clip, `event_s` is when the action starts. `layout` is that
    of a single plane.
    """
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise ClipError("the recording has no frames")
    start_s, form = first[0], first[1].form
    tags = {
        "POLARACT_FORMAT": str(FORMAT_VERSION),
        "POLARACT_LAYOUT": str(Layout.QUAD if form.tiled else layout),
        "POLARACT_CELL": ",".join(map(str, SONY_CELL)),
        CALIBRATED_TAG: str(int(form.calibrated)),
    }
    if event_s is not None:
        tags[_EVENT_TAG] = f"{event_s - start_s:.3f}"

    def timed() -> Iterator[tuple[int, bytes]]:
        for time_s, frame in chain([first], frames):
            if frame.form != form:
                raise ClipError("a recording's frames must all have one size and depth")
            yield round(1000 * (time_s - start_s)), frame.content

    write_matroska(draft := partial_file(path), form.track, fps, tags, timed())
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def event_start_s(path: Path) -> float | None:
    """When the action starts in an event's clip. The clips of version 0.1.0 don't say."""
    with open_container(str(path), "matroska") as container:
        text = container.metadata.get(_EVENT_TAG)
    return None if text is None else float(text)


def read_tags(tags: Mapping[str, str]) -> tuple[Layout | None, Cell | None]:
    if "POLARACT_FORMAT" not in tags:
        return None, None
    if tags["POLARACT_FORMAT"] not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ClipError(
            f"it is a recording of format {tags['POLARACT_FORMAT']}, and this polaract reads "
            f"up to format {FORMAT_VERSION}; upgrade polaract"
        )
    layout, angles = tags.get("POLARACT_LAYOUT", ""), tags.get("POLARACT_CELL", "").split(",")
    if layout not in list(Layout) or sorted(angles) != sorted(map(str, ANGLES)):
        raise ClipError("its POLARACT_LAYOUT or POLARACT_CELL tag is damaged")
    a, b, c, d = map(int, angles)
    return Layout(layout), (a, b, c, d)
