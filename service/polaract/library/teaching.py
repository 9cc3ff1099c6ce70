"""`teach`, from a folder or a manifest, or from arrays in memory."""

import hashlib
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from polaract.arguments import AnyPath, ArrayOrPath, Boxes, ClipKeywords, as_array, checked_boxes
from polaract.clips.faults import naming_faults
from polaract.clips.options import ClipOptions
from polaract.errors import SettingError
from polaract.labels.examples import Example as Labelled
from polaract.labels.manifest import Row
from polaract.labels.spans import examples_of
from polaract.library.clips import ArrayClip, clip_options, path_of
from polaract.library.models import Model, load_model
from polaract.polarization.boxes import Box
from polaract.recognizers.history import DataSet
from polaract.training.driver import Progress
from polaract.training.teaching import teacher


class Example(NamedTuple):
    """A labelled clip, or a labelled part of a recording. A plain tuple does as well.

    In a recording with timed examples, the time between them is `none`, as in a manifest.
    """

    frames: ArrayOrPath
    label: str
    start_s: float | None = None
    end_s: float | None = None
    subject: str | None = None
    zone: str | None = None


Examples: TypeAlias = Mapping[str, Iterable[ArrayOrPath]] | Iterable[tuple[Any, ...]]


def teach(
    data: AnyPath | Examples,
    out: AnyPath | None = None,
    *,
    features: AnyPath | Model | None = None,
    zones: Boxes | None = None,
    test_subjects: Sequence[str] = (),
    mirror: bool | None = None,
    polarization: bool | None = None,
    keep: float | None = None,
    model_fps: float | None = None,
    drop_labels: bool = False,
    start_over: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ClipKeywords],
) -> Model:
    """Teaches a model from about five examples of each action. `out` saves it as a bundle.

    `data` is a folder of `<label>/<clip>`, a manifest, a dictionary that gives each label a list of
    clips, or a list of `Example`s. `fps` is the rate of the clips that have no timestamps.
    `features` is a trained STP-Net, or its bundle, on whose features to teach.

    `mirror` says that a mirror image shows the same action. `polarization=False` reads intensity
    alone. `keep` is the share of taught clips that aren't to be `unknown`. `model_fps` overrides
    the rate that suits the actions. `progress` is called with a stage and the share that is done.

    If `out` holds a model, the data is added to that model's, unless you `start_over`. A label of
    which no example is left is refused, unless you `drop_labels`.
    """
    subjects = [test_subjects] if isinstance(test_subjects, str) else list(map(str, test_subjects))
    given = {
        "mirror": mirror,
        "polarization": polarization,
        "keep": keep,
        "test_subjects": subjects,
        "drop_labels": drop_labels,
        "start_over": start_over,
    }
    teacher.TeachOptions.checked({"fps": model_fps}, "model_fps")
    chosen = teacher.TeachOptions.checked(given | {"fps": model_fps})
    boxes = checked_boxes(zones)
    if features is not None and not isinstance(features, Model):
        features = load_model(features, "cpu")
    examples: DataSet | list[Labelled]
    if isinstance(data, str | os.PathLike):
        examples = DataSet(path=path_of(data), zones=boxes, options=clip_options(options))
    else:
        examples = _read_given(data, boxes, clip_options(options))
    with ExitStack() as cleanup:
        if out is None:  # The bundle lasts as long as the model, which may yet be saved.
            cleanup.callback(shutil.rmtree, folder := tempfile.mkdtemp(prefix="polaract-"))
            out = Path(folder) / "taught"
        teacher.teach(examples, path_of(out), chosen, progress, features.path if features else None)
        model = Model(path_of(out))
        weakref.finalize(model, cleanup.pop_all().close)
    return model


def _read_given(data: Examples, zones: Mapping[str, Box], options: ClipOptions) -> list[Labelled]:
    """Makes a manifest's rows of the examples, so that they are checked as those are."""
    arrays, rows = _Arrays(), []
    for name, (frames, label, start_s, end_s, subject, zone) in _named(data):
        if isinstance(frames, str | os.PathLike):
            path = path_of(frames).absolute()
        else:
            path = arrays.path_of(frames, name)
        texts = {"path": path, "label": label, "subject": subject, "zone": zone, "origin": name}
        cells = {key: str(value) for key, value in texts.items() if value is not None}
        rows.append(Row.checked(cells | {"start": start_s, "end": end_s}, name))
    like = options.applied_to(ArrayClip(Path(), thorough=False, arrays=arrays.by_path))
    return examples_of(rows, replace(like, fps=None, fallback_fps=like.fps), zones)


def _named(data: Examples) -> Iterator[tuple[str, Example]]:
    """Each example, with the name by which errors and the report point to it."""
    if isinstance(data, Mapping):
        for label, clips in data.items():
            # One clip would pass for a list of clips of one frame each.
            if isinstance(clips, str | os.PathLike) or getattr(clips, "ndim", 5) != 5:
                raise SettingError(f"data: give {label} a list of clips, even if it has only one")
            if not (clips := list(clips)):
                raise SettingError(f"data: {label} has no clips")
            yield from ((f"{label}[{n}]", Example(clip, label)) for n, clip in enumerate(clips))
        return
    for number, given in enumerate(data):
        if not (isinstance(given, tuple | list) and 2 <= len(given) <= len(Example._fields)):
            raise SettingError(
                f"data[{number}]: expected (frames, label) or (frames, label, start_s, end_s)"
            )
        yield f"data[{number}]", Example(*given)


class _Arrays:
    """Gives each array a path that holds its checksum, since teaching caches its work by path."""

    def __init__(self) -> None:
        self.by_path: dict[Path, NDArray[Any]] = {}
        self._by_checksum: dict[str, Path] = {}
        self._by_id: dict[int, tuple[object, Path]] = {}  # Holding the object keeps its id taken.

    def path_of(self, frames: object, name: str) -> Path:
        """A recording that comes with several examples has one path, and is summed once."""
        if id(frames) not in self._by_id:
            with naming_faults(name):
                values = as_array(frames)
            checksum = hashlib.sha256(f"{values.shape}{values.dtype}".encode())
            for part in np.atleast_2d(values):
                checksum.update(np.ascontiguousarray(part).data)
            key = checksum.hexdigest()[:32]
            file_name = re.sub(r"[/\\\0]", "_", name)
            path = self._by_checksum.setdefault(key, Path("/arrays", key, file_name))
            self.by_path[path], self._by_id[id(frames)] = values, (frames, path)
        return self._by_id[id(frames)][1]
