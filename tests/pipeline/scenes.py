"""What can befall a camera, done to any picture, and built without the code under test."""

import io

import av
import cv2
import numpy as np


def noisy(light, rng, noise=1.5):
    return (light + rng.normal(0, noise, np.shape(light))).clip(0, 255).astype(np.uint8)


def shifted(planes, right, down, degrees=0.0):
    """By shares of the picture's width."""
    height, width = planes.shape[-2:]
    move = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    move[:, 2] += right * width, down * width
    each = planes.reshape(-1, height, width)
    moved = [cv2.warpAffine(x, move, (width, height), borderMode=cv2.BORDER_REFLECT) for x in each]
    return np.reshape(moved, planes.shape)


def knocked(frames, fps, at_s, rng):
    """The camera is thrown aside, swings for up to a second or two, and stays a little off."""
    size, way = np.exp(rng.uniform(np.log(0.015), np.log(0.1))), rng.normal(size=3)
    decay_s, hertz, rest = rng.uniform(0.05, 0.6), rng.uniform(1, 8), rng.uniform(0, 1)
    for number, planes in enumerate(frames):
        if (time_s := number / fps - at_s) >= 0:
            swing = np.exp(-time_s / decay_s) * np.cos(2 * np.pi * hertz * time_s)
            right, down, turn = size * way / np.hypot(*way[:2]) * (rest + (1 - rest) * swing)
            planes = shifted(planes, right, down, 15 * turn)
        yield planes


def with_clock(planes, time_s):
    planes, width = planes.copy(), planes.shape[-1]
    text = f"2027-01-02 10:{int(time_s) // 60:02}:{int(time_s) % 60:02}"
    for plane in planes.reshape(-1, *planes.shape[-2:]):
        cv2.putText(plane, text, (width // 50, width // 20), 0, width / 900, 255, width // 320 + 1)
    return planes


def coded(pictures, fps, codec="libx264", **options):
    """(T, H, W) pictures as an IP camera's stream gives them, with a keyframe each two seconds."""
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        options |= {"g": str(round(2 * fps)), "preset": "veryfast"}
        stream = container.add_stream(codec, rate=round(fps), options=options)
        coder = stream.codec_context
        coder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number, picture in enumerate(pictures):
            even = np.ascontiguousarray(picture[: len(picture) // 2 * 2])
            if not number:
                coder.height, coder.width = even.shape
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "gray")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode()]
