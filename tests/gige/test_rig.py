import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from harvesters.core import Callback, Harvester, ImageAcquirer

from tests.gige.features import PIXEL_FORMATS
from tests.gige.rig import Camera


class Counter(Callback):
    count = 0

    def emit(self, context: object = None) -> None:
        self.count += 1


def noise(size: int) -> list[bytes]:
    return [random.Random(seed).randbytes(size) for seed in range(3)]


@contextmanager
def acquiring(producer: Path, camera: Camera) -> Iterator[ImageAcquirer]:
    with Harvester() as harvester:
        harvester.add_file(str(producer), check_existence=True, check_validity=True)
        harvester.update()
        with harvester.create({"serial_number": camera.serial}) as acquirer:
            acquirer.start()
            yield acquirer


def fetch(acquirer: ImageAcquirer, *attributes: str) -> list[Any]:
    """A copy of the next complete frame's bytes, and then these attributes of it."""
    deadline = time.monotonic() + 10
    while (buffer := acquirer.try_fetch(timeout=0.1, is_raw=True)) is None:
        assert time.monotonic() < deadline, "no frame came"
    try:
        return [bytearray(buffer.raw_buffer), *(getattr(buffer, name) for name in attributes)]
    finally:
        buffer.parent.queue_buffer(buffer)


@pytest.mark.parametrize(
    ("pixel_format", "row_bytes", "padding_x"), [("Mono8", 64, 0), ("PolarizeMono12p", 96, 5)]
)
def test_frames_arrive_unchanged(
    producer: Path, pixel_format: str, row_bytes: int, padding_x: int
) -> None:
    payloads = noise((row_bytes + padding_x) * 48)
    with (
        Camera(payloads, 64, 48, pixel_format, padding_x=padding_x) as camera,
        acquiring(producer, camera) as acquirer,
    ):
        for _ in range(5):
            data, *layout = fetch(
                acquirer, "pixel_format", "width", "height", "padding_x", "size_filled"
            )
            assert data in payloads
            assert layout == [PIXEL_FORMATS[pixel_format], 64, 48, padding_x, len(data)]


def test_loss_gives_incomplete_frames(producer: Path) -> None:
    payloads, incomplete = noise(256 * 256), Counter()
    with Camera(payloads, 256, 256, loss=0.5) as camera, acquiring(producer, camera) as acquirer:
        acquirer.add_callback(ImageAcquirer.Events.INCOMPLETE_BUFFER, incomplete)
        for _ in range(3):
            assert acquirer.try_fetch(timeout=10, is_raw=True) is None
        assert incomplete.count == 3
        camera.set_loss(0)
        assert fetch(acquirer)[0] in payloads
