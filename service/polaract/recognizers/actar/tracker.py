"""ByteTrack: sure detections are matched first, and doubtful ones then keep other tracks alive."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.recognizers.actar.picture import Box

SURE, STARTS, LEAST_OVERLAP = 0.6, 0.7, 0.1

_MOTION = np.array([[1.0, 1], [0, 1]])


class Track:
    """A Kalman filter of steady speed for each of a box's four sides. They share one covariance."""

    def __init__(self, id: int, box: Box) -> None:
        self.id = id
        self.hits, self.misses = 1, 0
        self.travel = 0.0  # In pixels since its last detection, for whoever shifts it to count.
        self._state = np.array([box, np.zeros(4)])
        self._covariance = np.diag([1.0, 1.0])

    @property
    def box(self) -> Box:
        return np.array(self._state[0])

    def shift(self, right: float, down: float) -> None:
        self._state[0] += (right, down, right, down)

    def predict(self) -> None:
        self.misses += 1
        self._state = _MOTION @ self._state
        self._covariance = _MOTION @ self._covariance @ _MOTION.T + np.diag([0.5, 0.02])

    def correct(self, box: Box) -> None:
        self.hits, self.misses, self.travel = self.hits + 1, 0, 0
        gain = self._covariance[:, 0] / (self._covariance[0, 0] + 0.1)
        self._state += np.outer(gain, box - self._state[0])
        self._covariance -= np.outer(gain, self._covariance[0])


class ByteTrack:
    def __init__(self, patience: int) -> None:
        """A track outlives `patience` updates without a detection."""
        self._patience = patience
        self._ids = count(1)
        self.tracks: list[Track] = []

    def update(self, detections: NDArray[Any]) -> dict[int, int]:
        """From (N, 5) boxes and scores, each detection's track, by its row. Some have none."""
        # It takes a second to import, which a service without ActAR shouldn't pay.
        from scipy.optimize import linear_sum_assignment

        for track in self.tracks:
            track.predict()
        owners: dict[int, int] = {}
        sure = detections[:, 4] >= SURE
        for rows in np.flatnonzero(sure), np.flatnonzero(~sure):
            waiting = [track for track in self.tracks if track.misses]
            overlap = overlaps(np.reshape([t.box for t in waiting], (-1, 4)), detections[rows, :4])
            for i, j in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
                if overlap[i, j] >= LEAST_OVERLAP:
                    waiting[i].correct(detections[rows[j], :4])
                    owners[int(rows[j])] = waiting[i].id
        self.tracks = [t for t in self.tracks if t.misses <= (self._patience if t.hits > 1 else 0)]
        for row, (*box, score) in enumerate(detections):
            if row not in owners and score >= STARTS:
                self.tracks.append(Track(next(self._ids), np.array(box)))
                owners[row] = self.tracks[-1].id
        return owners


def overlaps(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """(len(a), len(b)) intersections over unions."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(min=0).prod(2)
    area_a, area_b = ((x[:, 2:] - x[:, :2]).clip(min=0).prod(1) for x in (a, b))
    return np.asarray(shared / (area_a[:, None] + area_b - shared + 1e-9))
