import csv
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest

from polaract.clips import recording
from polaract.clips.limits import Limits
from polaract.clips.reader import Clip
from polaract.errors import ClipError, LimitError
from polaract.pipeline.classify import classify, frames_for
from polaract.polarization.layouts import Layout
from tests.clips import faults, forms
from tests.samples import FPS, bare, blobs, mosaic, write_video

CLIP = blobs("right", seed=77)


def read(path, layout=None, fps=None, **options):
    clip = Clip(path, layout and Layout(layout), fps, **options)
    return np.array([bare(frame) for frame in clip.frames(polarized=True)], float)


@pytest.mark.parametrize("form", forms.FORMS)
def test_each_lossless_form_gives_the_same_planes_and_scores(form, tmp_path, model):
    def scores(path, layout):
        clip = Clip(path, layout and Layout(layout), FPS)
        return classify("m", model, frames_for(model.card, clip)).scores

    (tmp_path / "form").mkdir()
    path, layout = forms.FORMS[form](tmp_path / "form", CLIP)
    planes = read(path, layout, FPS)
    assert np.allclose(planes / planes.mean(), CLIP / CLIP.mean(), atol=0.006)
    plainest = forms.array(mosaic, "mosaic") if layout == "mosaic" else forms.array(np.array)
    expected = scores(*plainest(tmp_path, CLIP))
    assert scores(path, layout) == pytest.approx(expected, abs=0.02 if "range" in form else 0.002)


@pytest.mark.parametrize("fault", faults.FAULTS)
def test_a_bad_file_is_named_with_its_cause(fault, tmp_path):
    content, words = faults.FAULTS[fault]
    (tmp_path / "bad").write_bytes(content(tmp_path))
    with pytest.raises(ClipError, match=f"bad: .*{words}"):
        read(tmp_path / "bad", "mosaic", FPS)


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"), [("a.mp4", "libx264", "yuv420p"), ("a.mkv", "ffv1", "gray")]
)
def test_reading_ahead_gives_the_same_frames_and_faults(name, codec, pix_fmt, tmp_path):
    def outcome(read_ahead):
        seen = []
        try:
            for frame in Clip(path, read_ahead=read_ahead).frames(polarized=False):
                seen.append((frame.time_s, frame.lossy, frame.pixels().tobytes()))
        except ClipError as error:
            seen.append(str(error))
        return seen

    path = write_video(tmp_path / name, CLIP[:16, 0].repeat(10, 1).repeat(10, 2), codec, pix_fmt)
    threads, whole = threading.active_count(), path.read_bytes()
    assert len(outcome(True)) == 16
    assert outcome(True) == outcome(False)

    with closing(Clip(path, read_ahead=True).frames(polarized=False)) as frames:
        next(frames), next(frames)
        assert threading.active_count() == threads + 1
    assert threading.active_count() == threads

    with av.open(path) as container:
        late = list(container.demux(video=0))[-4].pos
    # Among the last frames, where FFmpeg's own threads lose the error.
    damaged = whole[:late] + b"\xff" * 8 + whole[late + 8 :] if codec != "ffv1" else whole[:late]
    path.write_bytes(damaged)
    assert "truncated" in outcome(True)[-1]
    assert outcome(True) == outcome(False)


@pytest.mark.parametrize("number", [0, 3, 5])
@pytest.mark.parametrize("stored", ["1", "4"])
def test_one_wrong_bit_in_a_recording_is_found(number, stored, tmp_path):
    whole = (Path(__file__).parents[1] / f"stored/{stored}/data/recordings/left/0.mkv").read_bytes()
    (path := tmp_path / "take.mkv").write_bytes(whole)
    with av.open(path) as container:
        packet = bytes(list(container.demux())[number])
    for place in np.random.default_rng(number).integers(len(packet), size=10):
        damaged = bytearray(whole)
        damaged[whole.index(packet) + place] ^= 1 << place % 8
        path.write_bytes(damaged)
        with pytest.raises(ClipError, match=f"damaged at frame {number}"):
            read(path)


@pytest.mark.parametrize("options", [{"level": "1"}, {"level": "3", "slicecrc": "0"}])
def test_ffv1_without_checksums_is_read(options, tmp_path):
    path = write_video(tmp_path / "a.mkv", CLIP[:6, 0], **options)
    assert np.array_equal(read(path, "intensity")[:, 0], CLIP[:6, 0])


@pytest.mark.parametrize(
    ("kind", "length"), [pytest.param("model", 20, marks=pytest.mark.trained), ("taught", 35)]
)
def test_a_short_clip_is_read_once(kind, length, request, tmp_path, monkeypatch):
    def frames():
        passes.append(None)
        return Clip(tmp_path / "clip.npy", fps=FPS).frames(polarized=True)

    model, passes = request.getfixturevalue(kind), []
    np.save(tmp_path / "clip.npy", CLIP[:length])
    answer = classify("m", model, frames, zones={"left": (0, 0, 0.7, 1)})
    assert len(passes) == 1
    monkeypatch.setattr("polaract.pipeline.classify.MOST_KEPT_BYTES", 0)
    assert classify("m", model, frames, zones={"left": (0, 0, 0.7, 1)}) == answer
    assert len(passes) > 2


@pytest.mark.parametrize("kept_bytes", [0, 10**9])
def test_a_taught_model_leaves_out_a_clips_black_part(kept_bytes, taught, tmp_path, monkeypatch):
    def scores(clip):
        np.save(tmp_path / "clip.npy", clip)
        frames = frames_for(taught.card, Clip(tmp_path / "clip.npy", fps=taught.card.fps))
        return classify("m", taught, frames).scores

    monkeypatch.setattr("polaract.pipeline.classify.MOST_KEPT_BYTES", kept_bytes)
    assert scores(np.concatenate([CLIP, 0 * CLIP, 0 * CLIP])) == scores(CLIP)


@pytest.mark.parametrize("raw", [False, True])
def test_large_frames_are_mapped_and_outlast_their_reader(raw, tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (6, 1000, 1002), np.uint8)
    path = tmp_path / ("clip.raw" if raw else "clip.npy")
    pictures.tofile(path) if raw else np.save(path, pictures)
    told = {"frame_size": (1002, 1000), "pixel_format": "Mono8"} if raw else {"axes": "THW"}
    clip = Clip(path, Layout.MOSAIC, FPS, **told)
    frames = list(clip.frames(polarized=True))
    assert np.array_equal([frame.pixels()[..., 0] for frame in frames], pictures)

    next(coming := clip.frames(polarized=True))
    path.write_bytes(b"")
    with pytest.raises(ClipError, match="truncated while it was read"):
        next(coming)


def test_nothing_is_guessed(tmp_path):
    path, _ = forms.array(mosaic)(tmp_path, CLIP)
    with pytest.raises(ClipError, match="give layout"):
        read(path, fps=FPS)
    with pytest.raises(ClipError, match="give fps"):
        read(path, "mosaic")
    with pytest.raises(ClipError, match="needs four planes"):
        read(path, "angles", FPS)
    assert next(Clip(path, fps=FPS).frames(polarized=False)).layout is Layout.INTENSITY


def test_frame_numbers_that_are_also_angles_stay_frame_numbers(tmp_path):
    long = blobs("left", 140)
    path, _ = forms.pictures("{frame}_{angle}.png")(tmp_path, long)
    assert np.array_equal(read(path, fps=FPS), long)
    (path / "45_90.png").unlink()
    with pytest.raises(ClipError, match="angle 90 is missing frames"):
        read(path, fps=FPS)


def test_times_come_from_the_file_unless_fps_is_given(tmp_path):
    path = write_video(tmp_path / "v.mkv", mosaic(CLIP[:4]), times_ms=[500, 540, 800, 820])

    def times(path, fps=None):
        return [frame.time_s for frame in Clip(path, fps=fps).frames(polarized=False)]

    assert times(path) == pytest.approx([0, 0.04, 0.3, 0.32])
    assert times(path, fps=10) == pytest.approx([0, 0.1, 0.2, 0.3])
    np.savez(tmp_path / "v.npz", frames=CLIP[:2], fps=8)
    assert times(tmp_path / "v.npz") == [0, 0.125]


def test_an_avi_with_b_frames_keeps_its_pace(tmp_path):
    path = write_video(tmp_path / "v.avi", mosaic(CLIP), "libx264", "yuv420p", bf="2")
    times = [frame.time_s for frame in Clip(path).frames(polarized=False)]
    assert times == pytest.approx(np.arange(35) / FPS)


@pytest.mark.parametrize("form", ["npy, channels first", "mkv", "tiff", "zip"])
@pytest.mark.parametrize("limit", [{"frames": 34}, {"pixels": 700}, {"duration_s": 1}])
def test_limits_hold_for_each_kind_of_file(form, limit, tmp_path):
    with pytest.raises(ClipError, match="limit of"):
        read(*forms.FORMS[form](tmp_path, CLIP), FPS, limits=Limits(**limit))


def test_an_archive_is_refused_by_its_unpacked_size(tmp_path):
    path, _ = forms.FORMS["npz"](tmp_path, 0 * CLIP)
    with pytest.raises(LimitError, match="unpacks to"):
        read(path, fps=FPS, limits=Limits(unpacked_bytes=50_000))


def test_a_newer_recording_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recording, "FORMAT_VERSION", recording.FORMAT_VERSION + 1)
        path, _ = forms.recording(tmp_path, CLIP)
    with pytest.raises(ClipError, match="upgrade polaract"):
        read(path)


@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("u2", 4095), ("u2", 65520), ("i4", 1023)])
def test_saturation_is_found_at_any_depth(dtype, top, tmp_path):
    pictures = np.full((5, 10, 10), top // 2, dtype)
    pictures[:, 0] = top
    np.save(tmp_path / "clip.npy", pictures)
    frame = next(Clip(tmp_path / "clip.npy", Layout.MOSAIC, 1).frames(polarized=True))
    assert frame.saturated_share() == 0.1


def test_memory_does_not_grow_with_a_clips_length(tmp_path, bundle):
    def peak_mb(frames):
        np.save(tmp_path / "clip.npy", np.ones((frames, 4, 200, 200), np.uint8))
        program = (
            "import atexit; from polaract.__main__ import main;"
            "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
        )
        arguments = ["classify", tmp_path / "clip.npy", "--model", bundle, "--fps", "20"]
        status = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
        return int(status.split("VmHWM:")[1].split()[0]) / 1000

    # The further frames hold 144 MB. Between equal runs the peak can differ by 20.
    assert peak_mb(1000) < peak_mb(100) + 50


def test_real_containers_are_read_right(real_data):
    folder = real_data / "containers"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) == 10
    for row in rows:
        frames = list(Clip(folder / row["path"]).frames(polarized=False))
        assert len(frames) == int(row["frames"])
        lasts_s = float(row["last_time"]) - float(row["first_time"])
        assert frames[-1].time_s == pytest.approx(lasts_s, abs=1e-4)

        with av.open(str(folder / row["path"])) as container:
            *_, last = container.decode(video=0)
        bits, plane = last.format.components[0].bits, last.planes[0]
        stored = np.frombuffer(plane, "u1" if bits == 8 else "<u2").reshape(last.height, -1)
        luma = stored[:, : last.width] / 2 ** (bits - 8)
        level = luma / 255 if "yuvj" in row["pixel_format"] else ((luma - 16) / 219).clip(0, 1)
        upright = np.rot90(level, int(row["rotation"]) // 90)
        found = frames[-1].planes()[0]
        assert np.allclose(found / np.iinfo(found.dtype).max, upright, atol=0.005), row["path"]

        as_mosaic = next(Clip(folder / row["path"], Layout.MOSAIC).frames(polarized=True))
        assert as_mosaic.planes().shape == (4, int(row["height"]) // 2, int(row["width"]) // 2)
