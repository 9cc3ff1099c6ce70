"""Keeping short clips of what one zone's model doesn't know or is unsure of, for review."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from polaract.answers import ReviewClip
from polaract.capture.recorder import Recorder
from polaract.clips.coding import CodedFrame
from polaract.clips.recording import partial_file
from polaract.evaluation.review import signature
from polaract.files import RESERVE_BYTES, free_bytes, remove
from polaract.pipeline.doubts import DoubtFinder, Doubtful
from polaract.recognizers.bundle import Card
from polaract.runtime.stations import Place
from polaract.schemas import Prediction
from polaract.storage.review import ReviewStore, Waiting

AROUND_S = 1.0
_APART_S = 10.0  # From one clip to the next, so that a scene which is all strange costs little.


class ReviewReporter:
    def __init__(self, place: Place, model: str, card: Card, store: ReviewStore) -> None:
        self._place, self._model, self._card, self._store = place, model, card, store
        self.on_gap()

    def on_gap(self) -> None:
        self._finder, self._kept_s = DoubtFinder(self._card), -math.inf

    def on_prediction(
        self, prediction: Prediction, pictures: Sequence[tuple[float, CodedFrame]]
    ) -> None:
        """`pictures` are the latest, with their times. There are none unless clips are kept."""
        found = self._finder.update(prediction) if pictures else None
        if (
            found
            and found.start_s > self._kept_s + _APART_S
            and self._store.wants(found.usefulness)
        ):
            own = [
                x for x in pictures if found.start_s - AROUND_S <= x[0] <= found.end_s + AROUND_S
            ]
            if len(own) > 1 and own[0][0] < found.end_s:
                self._keep(found, own)

    def _keep(self, found: Doubtful, pictures: list[tuple[float, CodedFrame]]) -> None:
        (first_s, _), (last_s, _), self._kept_s = pictures[0], pictures[-1], found.end_s
        clip = ReviewClip(
            id=uuid4().hex,
            camera=self._place[0],
            zone=self._place[1],
            model=self._model,
            made=datetime.now(UTC),
            seconds=round(last_s - first_s, 3),
            start_s=round(max(found.start_s - first_s, 0), 3),
            end_s=round(min(found.end_s, last_s) - first_s, 3),
            guesses=found.guesses[:3],
        )
        path = self._store.path(clip.id)

        def written(done: Future[Any]) -> None:
            remove(partial_file(path))
            if not done.exception():
                looks = signature(found, [picture.thumbnail for _, picture in pictures])
                with suppress(OSError):  # The next start removes the clip.
                    self._store.add(
                        Waiting(clip=clip, usefulness=found.usefulness, signature=looks)
                    )

        with suppress(OSError):
            if free_bytes(path.parent) > 2 * RESERVE_BYTES:
                recorder = Recorder(path, self._card.fps)
                recorder.done.add_done_callback(written)
                for time_s, picture in pictures:
                    recorder.add(time_s, picture)
                recorder.finish()
