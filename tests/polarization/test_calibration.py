import io
import json

import cv2
import numpy as np
import pytest

import polaract
from polaract.clips.calibrating import calibrate
from polaract.clips.calibration import Calibration, Calibrator
from polaract.clips.frame import Frame, cropped
from polaract.clips.reader import Clip
from polaract.errors import ClipError
from polaract.labels.datasets import read_examples
from polaract.polarization.boxes import Box
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Reduction, Size
from polaract.training.cache import fingerprint
from tests.polarization.sensor import Sensor
from tests.programs import output, refusal, replayed, serving
from tests.samples import write_video


def clip(path, frames, **options):
    np.save(path := path.with_suffix(".npy"), frames)
    return Clip(path, Layout.MOSAIC, 20, **options)


def calibrated(folder, sensor):
    dark, flat = (
        clip(folder / "dark", sensor.film(0)),
        clip(folder / "flat", sensor.film(sensor.top / 2)),
    )
    calibrate(dark, flat).write(folder / "sensor.npz")
    return folder / "sensor.npz"


def assert_light(planes, aop, dop):
    found = polaract.stokes(np.mean(planes, (0, 2, 3)))
    assert found.dop == pytest.approx(dop, abs=0.005)
    assert found.aop_degrees == pytest.approx(aop, abs=0.3)


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize(("aop", "dop"), [(20, 0.3), (70, 0.73), (130, 0.97)])
def test_light_as_dim_as_the_black_level_is_measured_right(tmp_path, bits, aop, dop):
    """Not at 8 bits, where the darkest angle has less than a count, and rounding loses that."""
    sensor = Sensor(bits, seed=aop)
    pictures = sensor.film(sensor.black, aop, dop)
    assert polaract.stokes(polaract.split_angles(pictures).mean((0, 2, 3))).dop < 0.6 * dop
    frames = list(
        clip(tmp_path / "dim", pictures, calibration=calibrated(tmp_path, sensor)).frames(
            polarized=True
        )
    )
    zones = [cropped(frame, Box(0.25, 0.25, 0.6, 0.7)) for frame in frames]
    for own in frames, zones:
        assert_light([frame.planes() for frame in own], aop, dop)
        for size in Size(16, 12), Size(14, 10):
            assert_light([frame.reduced(Reduction(size)) for frame in own], aop, dop)


def test_bad_pixels_invent_no_polarization_and_neighbours_agree(tmp_path):
    sensor = Sensor()
    file, pictures = calibrated(tmp_path, sensor), sensor.film(60, frames=32)
    assert np.array_equal(Calibration.read(file).bad[..., 0], sensor.hot | sensor.dead)
    before, after = (
        polaract.stokes(polaract.split_angles(pictures, **x).mean(0))
        for x in ({}, {"calibration": file})
    )
    assert before.dop.max() > 0.3
    assert after.dop.max() < 0.02
    assert after.s0.std(0).mean() < 0.005 * after.s0.mean()


def test_dark_corners_overflow_no_recording(tmp_path):
    sensor = Sensor()
    sensor.gain *= np.linspace(1.2, 0.6, 128)
    pictures, file = sensor.film(250, 0, 0.3)[..., 96:], calibrated(tmp_path, sensor)
    pictures = np.concatenate([sensor.film(0)[..., :96], pictures], axis=2)
    frames = clip(tmp_path / "bright", pictures, calibration=file).frames(polarized=True)
    stored = [frame.within(Size(32, 24))[..., 26:] for frame in frames]
    assert polaract.stokes(np.mean(stored, (0, 2, 3))).dop == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize("layout", ["mosaic", "color-mosaic", "quad", "intensity"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_black_level_goes_from_any_layouts_zone(layout, channels):
    frame = Frame(0, 0, lambda: np.full((16, 24, channels), 30, np.uint8), Layout(layout))
    zone = cropped(Calibrator(None, 4)(frame), Box(0.2, 0.2, 0.7, 0.7))
    assert zone.planes() == pytest.approx(26, abs=1e-3)
    assert channels == 3 or (zone.within(Size(8, 8)) == 26).all()


def test_a_dark_clip_of_16_bit_numbers_is_judged_by_its_true_range(tmp_path):
    noisy = np.random.default_rng(0).normal(256, 60, (16, 40, 40)).clip(0).astype("u2")
    assert not calibrate(clip(tmp_path / "dark", noisy), None).bad.any()
    with pytest.raises(ClipError, match="not dark"):
        calibrate(clip(tmp_path / "lit", noisy + 1800, pixel_format="Mono12"), None)


def test_the_command_and_the_options(tmp_path):
    sensor, out = Sensor(), tmp_path / "bench.npz"
    dark, flat = (
        clip(tmp_path / "dark", sensor.film(0)).path,
        clip(tmp_path / "flat", sensor.film(120)).path,
    )
    command = "polaract", "calibrate", "--dark", dark, "--layout", "mosaic", "--out"
    assert "black level  4.0" in output(*command, out)
    assert "gain" in output(*command, out, "--flat", flat)
    assert "is no calibration" in refusal(*command, flat)
    dim = clip(tmp_path / "dim", sensor.film(4, 70, 0.73)).path
    command = "polaract", "inspect", dim, "--layout", "mosaic", "--json"
    assert json.loads(output(*command, "--calibration", out))["dop"] == pytest.approx(
        0.73, abs=0.01
    )
    # It leaves the hot pixels in.
    assert 0.55 < json.loads(output(*command, "--black-level", "4"))["dop"] < 0.73


def test_unfit_clips_are_refused(tmp_path):
    sensor = Sensor()
    dark, good = sensor.film(0, frames=2), sensor.film(120, frames=2)
    for darks, flats, cause in [
        (dark, sensor.film(120, 30, 0.1, 2), "is polarized"),
        (dark, sensor.film(260, frames=2), "is clipped"),
        (dark, sensor.film(20, frames=2), "too dark"),
        (dark, np.where(np.arange(128) < 8, dark, good), "too dark"),
        (dark, good[:, :64], "differ in size"),
        (dark, good.astype("u2"), "bit depth"),
        (dark, good.astype("f4"), "sensor's own values"),
        (good, dark, "is not dark"),
    ]:
        with pytest.raises(ClipError, match=cause):
            calibrate(clip(tmp_path / "dark", darks), clip(tmp_path / "flat", flats))
    write_video(tmp_path / "dark.mp4", dark, "libx264", "yuvj420p")
    with pytest.raises(ClipError, match="with loss"):
        calibrate(Clip(tmp_path / "dark.mp4", Layout.MOSAIC), None)


def test_unfit_files_and_levels_are_refused(tmp_path):
    file = calibrated(tmp_path, Sensor(12))
    np.savez(newer := tmp_path / "newer.npz", format_version=2)
    (cut := tmp_path / "cut.npz").write_bytes(file.read_bytes()[:999])
    good = Sensor(12).film(900, frames=1)
    for pictures, options, cause in [
        (good[:, :64], {"calibration": file}, "128x96x1 values, and these have 128x64x1"),
        (Sensor(8).film(90, frames=1), {"calibration": file}, "12 bits"),
        (good * 16, {"calibration": file}, "12 bits"),
        (good, {"calibration": newer}, "upgrade polaract"),
        (good, {"calibration": cut}, "damaged"),
        (good, {"calibration": tmp_path / "dark.npy"}, "no file that polaract calibrate wrote"),
        (good, {"calibration": tmp_path / "none.npz"}, "doesn't exist"),
        (good, {"calibration": file, "black_level": 64}, "only one"),
        (Sensor(8).film(20, frames=1), {"black_level": 240}, "this bit depth"),
    ]:
        with pytest.raises(ClipError, match=cause):
            polaract.split_angles(pictures, **options)


def test_a_manifest_names_one_beside_it_and_the_cache_goes_by_its_content(tmp_path):
    file = calibrated(tmp_path, Sensor())
    (tmp_path / "labels.csv").write_text(
        "path;label;layout;fps;calibration;black_level\n"
        "flat.npy;a;mosaic;9;sensor.npz;\ndark.npy;b;mosaic;9;;3,5\n"
    )
    first, second = (x.clip for x in read_examples(tmp_path / "labels.csv"))
    assert (first.calibration, second.black_level) == (file, 3.5)
    key = fingerprint(first)
    calibrate(clip(tmp_path / "other", Sensor(seed=1).film(0)), None).write(file)
    assert fingerprint(first) != key


def test_a_camera_is_corrected_once_in_its_views_and_recordings(tmp_path, models):
    sensor = Sensor(12)
    file, pictures = calibrated(tmp_path, sensor), sensor.film(64, 70, 0.73)
    clip(tmp_path / "dim", pictures)
    cameras = {
        "a": replayed("dim.npy", None, layout="mosaic", calibration="sensor.npz"),
        "bare": replayed("dim.npy", None, layout="mosaic"),
        "unfit": {"source": {"type": "simulated", "calibration": "sensor.npz"}},
    }
    with serving(tmp_path, {"models": models, "cameras": cameras}) as server:
        server.reaches("a", "streaming"), server.reaches("bare", "streaming")
        reading = server.http.get("/v1/cameras/a/polarization?box=0.1,0.1,0.8,0.8").json()
        assert (reading["aop"], reading["dop"]) == pytest.approx((70, 0.73), rel=0.01)
        assert reading["exposure"] == "longer"
        sent = np.load(io.BytesIO(server.http.get("/v1/cameras/a/snapshot?view=sensor").content))
        assert any(np.array_equal(sent[..., 0], picture) for picture in pictures)
        for camera in "a", "bare":
            order = {"label": camera, "seconds": 1}
            assert server.http.post(f"/v1/cameras/{camera}/recordings", json=order).is_success
        assert "128x96x1" in server.reaches("unfit", "offline")["cause"]

        content = (tmp_path / "dim.npy").read_bytes()
        for name, status in (
            ("a", 201),
            (file, 201),
            ("bare", 422),
            ("~nobody0", 422),
            (tmp_path / "dark.npy", 422),
        ):
            query = {"layout": "mosaic", "fps": 20, "calibration": str(name)}
            assert (
                server.http.post("/v1/recordings", params=query, content=content).status_code
                == status
            )
    [done], [bare] = ((tmp_path / "data/recordings" / x).glob("*.mkv") for x in ("a", "bare"))
    for options in {}, {"calibration": file}, {"black_level": 64}:
        assert_light([planes for planes, _ in polaract.read_frames(done, **options)], 70, 0.73)
    with pytest.raises(ClipError, match="calibration is for frames"):
        next(polaract.read_frames(bare, calibration=tmp_path / "sensor.npz"))


def test_the_exposure_view_marks_clipped_and_dark_pixels(tmp_path):
    sensor = Sensor()
    thirds = [sensor.film(level, frames=4) for level in (0.5, 100, 400)]
    clip(tmp_path / "live", np.concatenate(thirds, axis=2))
    with serving(
        tmp_path, {"cameras": {"a": replayed("live.npy", None, layout="mosaic", black_level=4)}}
    ) as server:
        server.reaches("a", "streaming")
        content = server.http.get("/v1/cameras/a/snapshot?view=exposure").content
        picture = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
        dark, good, clipped = (np.median(x, (0, 1)).tolist() for x in np.split(picture, 3, 1))
        assert (dark, clipped) == ([255, 110, 40], [60, 60, 255])
        assert len(set(good)) == 1
        readings = [
            server.http.get(f"/v1/cameras/a/polarization?box={x},0,0.3,1").json()
            for x in (0, 0.35, 0.7)
        ]
        assert [round(x["dark"], 1) for x in readings] == [1, 0, 0]
        assert [round(x["clipped"], 1) for x in readings] == [0, 0, 1]
        assert readings[2]["exposure"] == "shorter"
