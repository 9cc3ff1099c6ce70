"""A loaded model, which classifies arrays and files and can be given to a `Pipeline`."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, get_args

import numpy as np
from numpy.typing import NDArray

from polaract.arguments import AnyPath, ArrayOrPath, Boxes, FormatKeywords, checked_boxes
from polaract.clips.frame import Frame, Frames, cropped
from polaract.clips.sampling import longest_run
from polaract.errors import BundleError, ClipError, SettingError
from polaract.library.clips import clip_of, path_of
from polaract.pipeline.classify import classify, frames_for
from polaract.pipeline.pipeline import Rules
from polaract.polarization.boxes import Box
from polaract.procedure import ProcedureLike
from polaract.recognizers.bundle import Card, Precision, bundle_at, read_card
from polaract.recognizers.bundle_writing import drafted
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Stream
from polaract.recognizers.taught.recognizer import Taught
from polaract.schemas import Classification
from polaract.session import Device

if TYPE_CHECKING:
    from polaract.library.features import WindowFeatures


class Model:
    """From `load_model` or `teach`. Its `card` says what it reads, and how it was trained."""

    def __init__(
        self, bundle: Path, device: Device = "auto", precision: Precision = "auto"
    ) -> None:
        self._recognizer = model = load(bundle, device, precision=precision)
        self.path = bundle.resolve()
        self.name, self.card, self.labels = self.path.name, model.card, model.card.labels
        self.device, self.precision = model.device, model.precision
        self.stride, self.needs_whole_window = model.stride, model.needs_whole_window
        self.in_python = model.in_python

    def __repr__(self) -> str:
        card = self.card
        window = f"{card.frames} frames at {card.fps:g} fps"
        return (
            f"<Model {self.name} ({card.kind}, {window}, {self.device}): {', '.join(self.labels)}>"
        )

    @property
    def report(self) -> str:
        """How teaching went, in plain words, with the examples whose labels look wrong."""
        return report_of(self.card, full_paths=False)

    def classify(
        self,
        frames: ArrayOrPath,
        fps: float | None = None,
        *,
        layout: str | None = None,
        zones: Boxes | None = None,
        rules: Rules = None,
        check_picture: bool = True,
        procedure: "ProcedureLike | None" = None,
        masked: bool = False,
        **options: Unpack[FormatKeywords],
    ) -> Classification:
        """Returns what happened in a clip of any length: its `label`, `scores` and `events`.

        An array is (T, 4, H, W), or (T, H, W) with a `layout`, and needs `fps`. `zones` gives each
        zone's name its box: X, Y, W, H in fractions of the picture. `rules` override the model's
        event rules. `masked` tells a model of masked frames that the background is black already.
        `check_picture=False` classifies even frames that hold no signal, and reports no doubts.
        With a `procedure`, which is a file or what one holds, it also has `cycles`.
        """
        read = self._reader(frames, {"fps": fps, "layout": layout, **options}, masked)
        return classify(
            self.name, self._recognizer, read, checked_boxes(zones), rules, check_picture, procedure
        )

    def features(
        self,
        frames: ArrayOrPath,
        fps: float | None = None,
        *,
        layout: str | None = None,
        box: Sequence[float] | None = None,
        masked: bool = False,
        **options: Unpack[FormatKeywords],
    ) -> NDArray[np.float32]:
        """Returns a clip, or its part in `box`, as the vector that the model's last layer reads.

        Its length depends only on the model. For an STP-Net it is the mean over all windows.
        """
        card, part = self.card, None if box is None else Box.of(box)
        if card.kind == "actar":
            raise BundleError(
                f"{self.name} is an ActAR, which describes each person and has no features for a "
                "whole clip; use a taught model or an STP-Net"
            )
        whole = self._reader(frames, {"fps": fps, "layout": layout, **options}, masked)

        def read() -> Iterator[Frame]:
            return (cropped(frame, part) for frame in whole())

        sampled = longest_run(read, card.fps)
        if not any(islice(sampled(), card.fewest_frames - 1, None)):
            needed_s = card.fewest_frames / card.fps
            raise ClipError(f"the clip is too short: the model needs at least {needed_s:.1f} s")
        if isinstance(model := self._recognizer, Taught):
            return model.features(x.reduced(card.reduction) for x in sampled())
        return self._network_features.of(read)

    def save(self, out: AnyPath) -> None:
        """Writes the bundle, whole or not at all. In a service's `models` folder it is served."""
        with drafted(path_of(out)) as draft:
            for file in filter(Path.is_file, self._unchanged_bundle().iterdir()):
                shutil.copyfile(file, draft / file.name)

    def stream(self) -> Stream:
        """For `Pipeline`, which feeds it."""
        return self._recognizer.stream()

    @cached_property
    def _network_features(self) -> "WindowFeatures":
        from polaract.library.features import WindowFeatures  # It loads onnx, which is slow.

        return WindowFeatures(self._unchanged_bundle(), self.card, self.device)

    def _reader(self, frames: ArrayOrPath, options: Mapping[str, Any], masked: bool) -> Frames:
        return frames_for(self.card, clip_of(frames, options, self.card.cell), masked)

    def _unchanged_bundle(self) -> Path:
        # Compares the stored fields only, since loading also sets `shrink`.
        if read_card(self.path).model_dump() != self.card.model_dump():
            raise BundleError(f"{self.path} has been replaced since this model was loaded from it")
        return self.path


def report_of(card: Card, full_paths: bool) -> str:
    if not (report := card.results.report):
        return ""
    lines = list(report.sentences)
    for doubt in report.doubtful:
        name = doubt.path if full_paths else Path(doubt.path).name
        zone = f" [{doubt.zone}]" if doubt.zone else ""
        lines.append(
            f"  {name}{zone} {doubt.start_s:.1f}-{doubt.end_s:.1f} s "
            f"is labelled {doubt.given}, but looks like {doubt.suggested}"
        )
    return "\n".join(lines)


def load_model(bundle: AnyPath, device: Device = "auto", precision: Precision = "auto") -> Model:
    """Loads a bundle's folder. "demo" is the model of the simulated scene, which is shipped.

    "auto" takes a GPU if there is one, and the quickest precision that the bundle has for it.
    """
    for name, value, kind in (("device", device, Device), ("precision", precision, Precision)):
        if value not in get_args(kind):
            raise SettingError(f"{name} must be one of {', '.join(get_args(kind))} (got {value!r})")
    return Model(bundle_at(path_of(bundle)), device, precision)
