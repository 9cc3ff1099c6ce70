"""Classifying saved clips on the nodes. Each clip's files travel, since decoding is most of it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import cv2
import ray

from polaract.clips.names import holds_pixels
from polaract.clips.reader import Clip
from polaract.cluster.transfer import PackedFiles, packed, packed_model, unpacked, unpacked_model
from polaract.errors import ClipError
from polaract.pipeline.classify import classify, frames_for
from polaract.recognizers.recognizer import Recognizer
from polaract.schemas import Classification
from polaract.session import Device

MAX_TRAVELLING_BYTES = 500_000_000
_loaded: dict[str, Recognizer] = {}


def spread(
    name: str,
    bundle: Path,
    device: Device,
    settings: dict[str, Any],
    here: Callable[[Clip], Classification],
) -> Callable[[Clip], Classification]:
    """`here` takes the clips that are too large to travel, or need a calibration's file."""
    on_gpu = device == "cuda"  # Ray doesn't hide a GPU from tasks that have reserved none.
    about = uuid4().hex, name, "cuda" if on_gpu else "cpu", settings
    model = about, ray.put(packed_model(bundle))
    # Without `max_calls`, each task on a GPU would get a new process.
    task = ray.remote(num_cpus=1, num_gpus=0.25 * on_gpu, max_calls=0, max_retries=5)(_classify)

    def there(clip: Clip) -> Classification:
        inside = clip.path.rglob("*") if clip.path.is_dir() else []
        files = [p for p in inside if holds_pixels(p.name) and p.is_file()] or [clip.path]
        whole = files[0].is_file() and not clip.calibration
        if not whole or sum(p.stat().st_size for p in files) > MAX_TRAVELLING_BYTES:
            return here(clip)
        try:
            answer: Any = ray.get(task.remote(*model, clip, packed(clip.path.parent, files)))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise ClipError(f"{clip.path}: each node that tried it was lost") from error
        return Classification.model_validate(answer)

    return there


def _classify(about: Any, model: PackedFiles, clip: Clip, files: PackedFiles) -> Any:
    run, name, device, settings = about
    if run not in _loaded:
        cv2.setNumThreads(1)
        _loaded.clear()
        _loaded[run] = unpacked_model(model, device)
    with unpacked(files) as folder:
        copy = replace(clip, path=folder / clip.path.name, name=str(clip.path))
        return classify(name, _loaded[run], frames_for(_loaded[run].card, copy), **settings)
