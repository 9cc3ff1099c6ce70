"""Choosing the key actor of a window, and gathering what is known of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polaract.recognizers.actar.people import TrackedFrame
from polaract.recognizers.actar.poses import Pose

LEAST_FRAMES = 3


@dataclass(frozen=True)
class Tracklet:
    """One person, in the frames of a window in which they were seen and their pose is read."""

    track: int
    places: NDArray[Any]  # (N,): positions in the window.
    frames: list[TrackedFrame]
    boxes: NDArray[Any]  # (N, 4)
    poses: NDArray[Any]  # (N, 17, 3)

    @classmethod
    def of(
        cls,
        window: Sequence[TrackedFrame],
        track: int,
        pose_of: Callable[[TrackedFrame, int], Pose],
    ) -> "Tracklet":
        places = [place for place, frame in enumerate(window) if track in frame.people]
        posed = [place for place in places if window[place].posed]
        places = posed if len(posed) >= LEAST_FRAMES else places
        frames = [window[place] for place in places]
        boxes = np.array([frame.people[track].box for frame in frames])
        return cls(
            track, np.array(places), frames, boxes, np.array([pose_of(m, track) for m in frames])
        )


def ranked_tracks(window: Sequence[TrackedFrame]) -> list[int]:
    """By their motion in all, the most first. Scraps of tracks are left out."""
    lengths = Counter(track for frame in window for track in frame.people)
    least = max(max(lengths.values(), default=0) / 3, LEAST_FRAMES)

    def motion(track: int) -> float:
        return sum(frame.people[track].motion for frame in window if track in frame.people)

    return sorted((track for track in lengths if lengths[track] >= least), key=motion, reverse=True)
