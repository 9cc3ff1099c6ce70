"""One clip, saved in each way that loses nothing. Each gives its path and the layout to state."""

import shutil
import zipfile

import cv2
import numpy as np
import tifffile
from PIL import Image

from polaract.clips.recording import write_recording
from tests.samples import FPS, mosaic, write_video

ANGLES = (0, 45, 90, 135)


def array(change, layout=None):
    def save(folder, clip):
        np.save(folder / "clip.npy", change(clip))
        return folder / "clip.npy", layout

    return save


def npz(arrays, layout=None):
    def save(folder, clip):
        np.savez_compressed(folder / "clip.npz", **arrays(clip))
        return folder / "clip.npz", layout

    return save


def video(name, change=mosaic, layout="mosaic", **options):
    return lambda folder, clip: (write_video(folder / name, change(clip), **options), layout)


def tiff(change, layout=None, **options):
    def save(folder, clip):
        tifffile.imwrite(folder / "clip.TIF", change(clip), **options)
        return folder / "clip.TIF", layout

    return save


def tiff_by_page(folder, clip):
    with tifffile.TiffWriter(folder / "clip.tif") as writer:
        for picture in mosaic(clip):
            writer.write(picture)
    return folder / "clip.tif", "mosaic"


def tiff_by_frame(folder, clip):
    with tifffile.TiffWriter(folder / "clip.tif") as writer:
        for planes in clip:
            writer.write(planes, photometric="minisblack")
    return folder / "clip.tif", None


def zip_of_arrays(folder, clip):
    with zipfile.ZipFile(folder / "clip.zip", "w") as archive:
        archive.writestr("__MACOSX/._0.npy", "clutter")
        for name, values in [*enumerate(clip), ("timestamps", np.arange(35))]:
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, values)
    return folder / "clip.zip", None


def tiff_by_pillow(folder, clip):
    first, *others = map(Image.fromarray, clip.reshape(-1, *clip.shape[2:]))
    first.save(folder / "clip.tiff", save_all=True, append_images=others, compression="tiff_lzw")
    return folder / "clip.tiff", "angles"


def pictures(pattern, change=lambda picture: picture, zipped=False):
    def save(folder, clip):
        root = folder / "Clip \u00e9\u6620\u50cf"
        by_angle = "{angle" in pattern
        for frame, planes in enumerate(clip):
            for angle, picture in (
                zip(ANGLES, planes, strict=True) if by_angle else [(0, mosaic(planes))]
            ):
                path = root / pattern.format(frame=frame, angle=angle, time=1.7e9 + frame / 8)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(cv2.imencode(path.suffix.lower(), change(picture))[1])
        (root / "__MACOSX").mkdir()
        for name in ("Thumbs.db", ".DS_Store", "._0.png", "__MACOSX/1.png", "notes.txt"):
            (root / name).write_text("clutter")
        if zipped:
            shutil.make_archive(folder / "clip", "zip", folder, root.name)
        return folder / "clip.zip" if zipped else root, None if by_angle else "mosaic"

    return save


def four_videos(folder, clip):
    for index, angle in enumerate(ANGLES):
        write_video(folder / f"take3_{angle}deg.mkv", clip[:, index].copy())
    return folder, None


def phspd(folder, clip):
    for frame, planes in enumerate(clip):
        for name, (blue, green) in {"0-45": planes[:2], "90-135": planes[2:]}.items():
            cv2.imwrite(folder / f"polar{name}_{frame}.png", np.dstack([blue, green, 0 * blue]))
    return folder, "phspd"


def recording(folder, clip):
    write_recording(folder / "clip.mkv", zip(np.arange(len(clip)) / FPS, clip, strict=True), FPS)
    return folder / "clip.mkv", None


def last(clip):
    return np.moveaxis(clip, 1, 3)


def deep(values):
    return values.astype(np.uint16) * 16


def coloured(values, channels=3):
    return np.stack([values] * 3 + [np.full_like(values, 255)] * (channels - 3), axis=-1)


FORMS = {
    "npy, channels first": array(np.array),
    "npy, channels last": array(last),
    "npy, channels before time": array(lambda clip: clip.swapaxes(0, 1).copy()),
    "npy, Fortran order": array(np.asfortranarray),
    "npy, big-endian 12 bits": array(lambda clip: deep(clip).astype(">u2")),
    "npy, int64": array(lambda clip: clip.astype(np.int64)),
    "npy, float16": array(lambda clip: clip.astype(np.float16)),
    "npy, big-endian floats": array(lambda clip: (clip / 255).astype(">f4")),
    "npy, tiny floats": array(lambda clip: clip * 1e-200),
    "npy, tiny float32": array(lambda clip: clip * np.float32(1e-37)),
    "npy, mosaic": array(mosaic, "mosaic"),
    "npy, mosaic with one channel": array(lambda clip: mosaic(clip)[..., None], "mosaic"),
    "npy, quad": array(lambda c: np.block([[c[:, 2], c[:, 1]], [c[:, 3], c[:, 0]]]), "quad"),
    "npz": npz(lambda clip: {"arr_0": last(clip)}),
    "npz, with extras": npz(lambda clip: {"video": clip, "label": "walk", "K": np.eye(3)}),
    "npz, Fortran order": npz(lambda clip: {"x": np.asfortranarray(mosaic(clip))}, "mosaic"),
    "npz, an array an angle": npz(lambda c: {f"I{a}": c[:, i] for i, a in enumerate(ANGLES)}),
    "mkv": video("clip.MKV"),
    "mkv, 16 bits": video("clip.mkv", lambda clip: deep(mosaic(clip)), pix_fmt="gray16le"),
    "mkv, grey as colour": video("clip.mkv", lambda clip: coloured(mosaic(clip)), pix_fmt="bgra"),
    "avi": video("clip.avi"),
    "avi, raw": video("clip.avi", codec="rawvideo", pix_fmt="bgr24"),
    "mov": video("clip.mov", codec="png"),
    "mp4": video("clip.mp4", codec="libx264", pix_fmt="yuvj420p", qp="0"),
    "mp4, limited range": video("clip.mp4", codec="libx264", pix_fmt="yuv420p10le", qp="0"),
    "four videos": four_videos,
    "recording": recording,
    "tiff": tiff(lambda clip: deep(mosaic(clip)), "mosaic"),
    "tiff, four planes": tiff(np.array, photometric="minisblack"),
    "tiff, channels last": tiff(last, photometric="rgb"),
    "tiff, ImageJ floats": tiff(lambda clip: clip.astype(np.float32), imagej=True),
    "tiff, page by page": tiff_by_page,
    "tiff, frame by frame": tiff_by_frame,
    "tiff, a page an angle": tiff_by_pillow,
    "pngs": pictures("frame{frame}.PNG"),
    "pngs, 16 bits": pictures("{frame}.png", deep),
    "pngs, with alpha": pictures("{frame:04}.png", lambda picture: coloured(picture, 4)),
    "bmps, grey as colour": pictures("img ({frame}).bmp", coloured),
    "pgms": pictures("{frame}.pgm", deep),
    "tiffs": pictures("{frame}.tif", deep),
    "angles in file names": pictures("cam2_{frame}_{angle:03}.png"),
    "angles before frames": pictures("I{angle}-{frame}.png", coloured),
    "angles in folder names": pictures("Pol{angle}/{frame}.png"),
    "a folder a frame": pictures("{frame}/{angle}.png"),
    "zip of arrays": zip_of_arrays,
    "named by time": pictures("{time}.png"),
    "named by take and frame": pictures("take1.{frame}.png"),
    "zip": pictures("{frame}.png", zipped=True),
    "zip of angles": pictures("{angle}\u00b0/{frame}.png", zipped=True),
    "phspd": phspd,
}
