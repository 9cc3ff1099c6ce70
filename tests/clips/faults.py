"""Bad files. Each gives its bytes, and is listed with words that its refusal must hold."""

import io
import pickle
import struct
import zipfile
import zlib

import cv2
import numpy as np
import tifffile

from tests.samples import blobs, mosaic, write_video

CLIP = mosaic(blobs("left"))


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def header(shape, dtype="|u1"):
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


def archive(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return file.getvalue()


def picture(suffix=".png", pixels=CLIP[0]):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def named(*stems):
    return archive({f"{stem}.png": picture() for stem in stems})


def huge_png():
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    head = chunk(b"IHDR" + struct.pack(">IIBBBBB", 15000, 15000, 8, 0, 0, 0, 0))
    packer = zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes(15001 * 100)) for _ in range(150)) + packer.flush()
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT" + rows) + chunk(b"IEND")


def stack(pages, **options):
    tifffile.imwrite(file := io.BytesIO(), pages, **options)
    return file.getvalue()


def cut(content):
    return content[: len(content) * 2 // 3]


def cut_video(name, **options):
    return lambda folder: cut(write_video(folder / name, CLIP, **options).read_bytes())


def with_nan(value):
    clip = CLIP.astype(np.float32)
    clip[33, 5, 5] = value
    return clip


FAULTS = {
    "empty": (lambda _: b"", "empty"),
    "text": (lambda _: b"hello " * 200, "format"),
    "playlist": (lambda _: b"#EXTM3U\n#EXTINF:1,\nclip.ts\n", "format"),
    "concat list": (lambda _: b"ffconcat version 1.0\nfile clip.mkv\n", "format"),
    "pickle": (lambda _: pickle.dumps(CLIP), "pickle"),
    "pickled npy": (lambda _: npy(np.array([CLIP, None], object)), "pickled"),
    "pickled npz": (lambda _: archive({"x.npy": npy(np.array([None], object))}), "pickled"),
    "complex npy": (lambda _: npy(CLIP.astype(complex)), "real numbers"),
    "npy of no frames": (lambda _: npy(CLIP[:0]), "empty"),
    "npy of five axes": (lambda _: npy(CLIP[None, None]), "shape"),
    "cut npy": (lambda _: cut(npy(CLIP)), "truncated"),
    "cut npy header": (lambda _: npy(CLIP)[:40], "truncated"),
    "garbled npy header": (lambda _: npy(CLIP).replace(b"shape", b"sh((e"), "damaged"),
    "npy that claims less": (
        lambda _: header((2, 48, 64)) + CLIP.tobytes(),
        "more than its header",
    ),
    "npy of huge frames": (lambda _: header((35, 90000, 90000)), "limit of 25000000 pixels"),
    "NaN": (lambda _: npy(with_nan(np.nan)), "not finite"),
    "NaN in large frames": (lambda _: npy(np.full((3, 4, 400, 400), np.nan, "f4")), "not finite"),
    "infinity in an npz": (lambda _: archive({"x.npy": npy(with_nan(np.inf))}), "not finite"),
    "NaN in a tiff": (lambda _: stack(with_nan(np.nan)), "not finite"),
    "npz of two clips": (lambda _: archive({"a.npy": npy(CLIP), "b.npy": npy(CLIP)}), "of its own"),
    "cut mkv": (cut_video("x.mkv"), "truncated"),
    "cut avi": (cut_video("x.avi"), "truncated"),
    "cut mp4": (cut_video("x.mp4", codec="libx264", qp="0"), "truncated"),
    "cut streamable mov": (
        cut_video("x.mov", codec="png", muxer={"movflags": "faststart"}),
        "truncated",
    ),
    "cut tiff": (lambda _: cut(stack(CLIP)), "truncated"),
    "cut compressed tiff": (
        lambda _: cut(stack(CLIP, compression="zlib", metadata=None)),
        "truncated",
    ),
    "cut png": (lambda _: cut(picture()), "truncated"),
    "cut jpeg": (lambda _: cut(picture(".jpg")), "truncated"),
    "cut zip": (lambda _: cut(archive({"1.png": picture()})), "truncated"),
    "png bomb": (lambda _: huge_png(), "limit of 25000000 pixels"),
    "zipped png bomb": (lambda _: archive({"1.png": huge_png()}), "limit of 25000000 pixels"),
    "bzip2 zip": (lambda _: archive({"1.png": picture()}, zipfile.ZIP_BZIP2), "ordinary zip"),
    "empty zip": (lambda _: archive({}), "empty"),
    "zip in a zip": (lambda _: archive({"a.zip": archive({"1.png": picture()})}), "unpack it"),
    "zip of two clips": (
        lambda _: archive({"a/1.png": picture(), "b/1.png": picture()}),
        "more than one",
    ),
    "missing angle": (lambda _: archive({f"{a}.png": picture() for a in (0, 45, 90)}), "angle 135"),
    "stray picture": (lambda _: named("f1", "f2", "f3", "dark"), "series: dark, f"),
    "a frame twice": (lambda _: archive({"1.png": picture(), "1.bmp": picture()}), "two formats"),
    "counted angles": (lambda _: named(*(f"{n // 4}_{n % 4}" for n in range(8))), "135"),
    "each angle lacks another frame": (
        lambda _: named(*(f"{45 * a}/{n}" for a in range(4) for n in range(4) if n != a)),
        "angle 0 is missing frame 0",
    ),
    "time last": (lambda _: npy(np.moveaxis(CLIP[:20], 0, 2)), "axes"),
    "a cut frame in a zip": (
        lambda _: archive({"1.png": picture(), "2.png": cut(picture())}),
        "2.png: the picture is truncated",
    ),
    "sizes that change": (
        lambda _: archive({"1.png": picture(), "2.png": picture(pixels=CLIP[0, :20])}),
        "frame 1 has shape",
    ),
}
