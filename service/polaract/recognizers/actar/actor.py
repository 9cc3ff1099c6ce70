"""Choosing the key actor of a window, and gathering what is known of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.recognizers.actar.poses import Pose
from polaract.recognizers.actar.watching import Moment

LEAST_FRAMES = 3


@dataclass(frozen=True)
class Performance:
    """One person, in the frames of a window in which they were seen."""

    track: int
    places: NDArray[Any]  # (N,): positions in the window.
    moments: list[Moment]
    boxes: NDArray[Any]  # (N, 4)
    poses: NDArray[Any]  # (N, 17, 3)

    @classmethod
    def of(
        cls, window: Sequence[Moment], track: int, pose_of: Callable[[Moment, int], Pose]
    ) -> "Performance":
        places = [place for place, moment in enumerate(window) if track in moment.people]
        moments = [window[place] for place in places]
        boxes = np.array([moment.people[track].box for moment in moments])
        return cls(
            track, np.array(places), moments, boxes, np.array([pose_of(m, track) for m in moments])
        )


def ranked_tracks(window: Sequence[Moment]) -> list[int]:
    """By their motion in all, the most first. Scraps of tracks are left out."""
    lengths = Counter(track for moment in window for track in moment.people)
    least = max(max(lengths.values(), default=0) / 3, LEAST_FRAMES)

    def motion(track: int) -> float:
        return sum(moment.people[track].motion for moment in window if track in moment.people)

    return sorted((track for track in lengths if lengths[track] >= least), key=motion, reverse=True)
