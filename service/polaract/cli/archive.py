"""Classifying many clips at once, here or on a cluster."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from polaract.cli.results import JsonLines, Row, resumed
from polaract.clips.archive import find_clips
from polaract.clips.reader import OPTIONS, Clip
from polaract.errors import ClipError, ClusterError, InternalError
from polaract.files import files_in, stamp
from polaract.parallel import usable_cores
from polaract.pipeline.classify import classify, frames_for
from polaract.recognizers.bundle import served_files
from polaract.recognizers.loading import load
from polaract.schemas import Classification
from polaract.session import Device

_MOST_IN_FLIGHT = 256


class Classifier:
    def __init__(
        self, bundle: Path, device: Device, cluster: str | None, settings: dict[str, Any]
    ) -> None:
        """`settings` are further arguments for `classify`."""
        self.bundle, self.settings, name = bundle, settings, bundle.resolve().name
        model = load(bundle, "cpu" if cluster else device)
        self.card, self.at_once = model.card, usable_cores()
        self.on_gpu = "cuda" in (device, model.device)
        self.classify: Callable[[Clip], Classification] = lambda clip: classify(
            name, model, frames_for(model.card, clip), **settings
        )
        if cluster:
            from polaract.cluster.clips import spread
            from polaract.cluster.joining import join

            resources, wanted = join(cluster), "GPU" if device == "cuda" else "CPU"
            if not resources.get(wanted):
                raise ClusterError(f"no node of the cluster at {cluster} offers a {wanted}")
            self.at_once = min(2 * int(resources.get("CPU", 1)), _MOST_IN_FLIGHT)
            self.classify = spread(name, bundle, device, settings, self.classify)


def clips_in(paths: list[Path], like: Clip) -> list[Path]:
    """The clips at or under each path. Whatever else lies there is named, with the reason."""
    clips = []
    for path in paths:
        listing = find_clips(path, like)
        clips += listing.clips or [path]
        for other, reason in listing.passed_over.items():
            print(f"Passed over {_shown(other)}: {reason}", file=sys.stderr)
    return clips


def classify_archive(
    classifier: Classifier, paths: list[Path], like: Clip, out: Path | None
) -> int:
    """Each path is read as `like` is. Gives the number of clips that failed."""
    # Imported here, so that the answer for one clip comes sooner.
    from multiprocessing.pool import ThreadPool

    from polaract.progress import console, track

    contents = [path.read_bytes() for path in served_files(classifier.bundle)]
    told = [getattr(like, name) for name in OPTIONS]
    contents += [like.calibration.read_bytes()] if like.calibration else []
    options = repr((told, classifier.on_gpu, classifier.settings)).encode()
    run = "r" + hashlib.sha256(b"".join([*contents, options])).hexdigest()[:12]
    clips = {_shown(path.resolve()): replace(like, path=path.resolve()) for path in paths}
    runs = {name: f"{run}-{_version(clip.path)}" for name, clip in clips.items()}
    printing = nullcontext(
        (set[str](), lambda row: print(JsonLines().line(row), end="", flush=True))
    )

    failed = 0
    with (
        resumed(out, classifier.card.labels, run, runs) if out else printing as (done, add),
        ThreadPool(classifier.at_once) as pool,
    ):
        left = [(name, clip) for name, clip in clips.items() if name not in done]
        rows = pool.imap_unordered(partial(_row, classifier), left)
        for row in track(rows, "Classifying", len(clips), len(clips) - len(left)):
            add(row | {"saved": _saved(clips[row["clip"]].path), "run": runs[row["clip"]]})
            if "error" in row:
                failed += 1
                console.print(row["error"], soft_wrap=True)
    earlier = f", {len(clips) - len(left)} of them before" if len(left) < len(clips) else ""
    console.print(f"Classified {len(clips) - failed} of {len(clips)} clips{earlier}")
    return failed


def _row(classifier: Classifier, job: tuple[str, Clip]) -> Row:
    name, clip = job
    try:
        return {"clip": name} | classifier.classify(clip).model_dump()
    except (ClipError, InternalError, OSError) as error:
        return {"clip": name, "error": _shown(str(error))}


def _saved(path: Path) -> str:
    """When the clip last changed."""
    times_s = [part.stat().st_mtime for part in (path, *path.rglob("*")) if part.exists()]
    return datetime.fromtimestamp(max(times_s, default=0), UTC).isoformat()


def _version(path: Path) -> str:
    """Changes when the clip does, or another with the same date takes its place."""
    return hashlib.sha256(repr(list(map(stamp, files_in(path)))).encode()).hexdigest()[:12]


def _shown(text: str | Path) -> str:
    """As one line of valid UTF-8, whatever bytes a file's name holds."""
    decoded = os.fsencode(text).decode(errors="backslashreplace")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in decoded)
