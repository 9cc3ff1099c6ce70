"""Whose fault it is when a clip can't be read."""

import random

import av
import pytest
import tifffile

from polaract.clips import video
from polaract.clips.preview import PLAYER_BOX, picture_at
from polaract.clips.reader import Clip
from polaract.errors import ClipError, InternalError
from polaract.polarization.layouts import Layout
from polaract.polarization.views import View
from tests.clips.forms import FORMS
from tests.samples import bare, blobs, mosaic, write_video


def read(path, layout="mosaic"):
    clip = Clip(path, layout and Layout(layout), fallback_fps=20)
    return [bare(frame) for frame in clip.frames(polarized=True)]


@pytest.mark.parametrize("form", FORMS)
def test_random_damage_is_the_files_fault(form, tmp_path, rounds=25):
    path, layout = FORMS[form](tmp_path, blobs("left", 6))
    rng = random.Random(form)
    file = path if path.is_file() else max(path.rglob("*.*"), key=lambda x: x.stat().st_size)
    whole = file.read_bytes()
    for _ in range(rounds):
        content = bytearray(whole)
        for _ in range(rng.choice([1, 3, 20])):  # Mostly in the headers, which lie at either end.
            content[rng.randrange(-300, 600) % len(content)] = rng.randrange(256)
        file.write_bytes(content[: rng.choice([None, None, rng.randrange(len(content))])])
        try:
            read(path, layout)
        except ClipError as error:
            assert str(error).startswith(str(path))


@pytest.mark.parametrize("kind", [TypeError, AttributeError, KeyError, ValueError, RuntimeError])
def test_an_error_in_our_code_is_not_called_damage(kind, tmp_path, monkeypatch):
    def fail(*_):
        raise kind("a slip")

    path = write_video(tmp_path / "a.mkv", mosaic(blobs("left")))
    monkeypatch.setattr(video, "read_tags", fail)
    with pytest.raises(InternalError, match=rf"a\.mkv: polaract failed.*{kind.__name__}"):
        read(path)


def test_a_call_that_a_library_no_longer_takes_is_not_called_damage(tmp_path, monkeypatch):
    paths = write_video(tmp_path / "a.mkv", mosaic(blobs("left"))), tmp_path / "a.tif"
    tifffile.imwrite(paths[1], mosaic(blobs("left")))
    opening = av.open
    monkeypatch.setattr(av, "open", lambda *args, **more: opening(*args, **more, gone=1))
    monkeypatch.setattr(tifffile.TiffPage, "asarray", lambda self: None)
    for path in paths:
        with pytest.raises(InternalError, match="TypeError"):
            read(path)


def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mov", mosaic(blobs("left")), "png")
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(read(path)) == 35
    assert picture_at(Clip(path), 1, View.INTENSITY, PLAYER_BOX).startswith(b"\xff\xd8")
