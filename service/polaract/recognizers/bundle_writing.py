"""Writing a bundle, so that it appears whole or not at all."""

import ctypes
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from polaract.errors import SettingError
from polaract.files import files_in, make_folder, replacing, sync
from polaract.recognizers import versions
from polaract.recognizers.bundle import CARD, FORMAT_VERSION, Card, checksums, served_files

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_DRAFT = ".draft"
_FEATURES = "features that polaract computes from {}"
_LAYOUTS = {
    "window": "NCTHW, where C is {}, in linear light of any scale",
    "step": "NCHW, where C is {}, in linear light of any scale; then the state",
}


def check_destination(out: Path) -> None:
    if out.exists() and not (out / CARD).is_file() and (out.is_file() or any(out.iterdir())):
        raise SettingError(f"{out} exists and is no bundle; choose another folder")
    make_folder(out.parent)
    if not os.access(out.parent, os.W_OK):
        raise SettingError(f"{out}: its folder can't be written to")


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """A hidden folder to fill, which then takes the place of `out`. That is kept as a version."""
    check_destination(out)
    out = out.resolve()
    remove_abandoned_drafts(out.parent)
    with (
        tempfile.TemporaryDirectory(_DRAFT, f".{out.name}.", out.parent) as hidden,
        _locked(Path(hidden)),
    ):
        draft = Path(hidden) / out.name
        draft.mkdir()
        yield draft
        if replaces := (out / CARD).exists():
            versions.keep(out)
            _keep_users_files(out, draft)
        sync(*files_in(draft), draft)
        (_exchange if replaces else Path.rename)(draft, out)
        sync(out.parent)


def remove_abandoned_drafts(folder: Path) -> None:
    """Removes what killed runs left. A run that is alive holds the lock on its draft."""
    for hidden in folder.glob(f".*{_DRAFT}"):
        with suppress(OSError):
            # An empty one may be about to be locked, and a swap that was cut short left the old.
            if any(hidden.iterdir()) and not any(hidden.glob("*.old")):
                with _locked(hidden):
                    shutil.rmtree(hidden)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def write_card(bundle: Path, card: Card) -> None:
    """Call it once the graphs are written. It describes them, and takes their checksums."""
    for path in served_files(bundle)[1:]:
        if path.name not in card.parts:
            _describe(path, card)
    current = {"format_version": FORMAT_VERSION, "checksums": checksums(bundle)}
    card = card.model_copy(update=current)
    with replacing(bundle / CARD) as draft:
        draft.write_text(card.model_dump_json(indent=2) + "\n", "utf-8")


def _describe(graph: Path, card: Card) -> None:
    """Puts what a user of the ONNX file alone needs to know into its metadata."""
    import onnx

    planes = "intensity" if card.reduction.shape[0] == 1 else "angles 0, 45, 90, 135"
    facts = {
        "labels": json.dumps(card.labels),
        "fps": f"{card.fps:g}",
        "frames": str(card.frames),
        "size": str(card.size),
        "input_layout": _LAYOUTS.get(graph.name.partition(".")[0], _FEATURES).format(planes),
    }
    model = onnx.load(graph)
    if not facts.items() <= (stated := {p.key: p.value for p in model.metadata_props}).items():
        onnx.helper.set_model_props(model, stated | facts)
        onnx.save(model, graph)


def _keep_users_files(old: Path, new: Path) -> None:
    """Such as notes or a report, saved beside the model."""
    for path in old.iterdir():
        if path.is_dir():
            shutil.copytree(path, new / path.name, symlinks=True, dirs_exist_ok=True)
        elif path.suffix not in (".onnx", ".safetensors") and not (new / path.name).exists():
            shutil.copy2(path, new / path.name, follow_symlinks=False)


def _exchange(new: Path, old: Path) -> None:
    swap = ctypes.CDLL(None).renameat2
    if swap(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _RENAME_EXCHANGE):
        # Network file systems can't swap in one step.
        old.rename(new.with_name(f"{new.name}.old"))
        new.rename(old)
