"""What the classifier is shown of a window. Training and serving both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from polaract.features.union import FeatureUnion
from polaract.polarization.views import Picture
from polaract.recognizers.actar.actor import Tracklet, ranked_tracks
from polaract.recognizers.actar.clustering import Selection, key_indices
from polaract.recognizers.actar.encoding import cartesian, polar
from polaract.recognizers.actar.grid import grid
from polaract.recognizers.actar.movement import movement
from polaract.recognizers.actar.people import PoseModels, TrackedFrame, Tracking
from polaract.recognizers.actar.surroundings import motion_records, motion_vector
from polaract.session import Session
from polaract.settings import Count, Lowercase

EMBEDDING_GRAPH = "embedding.onnx"
MAX_ACTORS = 4


class ActarMethod(Tracking):
    """The settings that serving needs too."""

    int8_detector: bool = False
    predict_every: Count = 10
    actors: Annotated[Literal["key", "all"], Lowercase] = "key"
    encoding: Annotated[Literal["polar", "cartesian"], Lowercase] = "polar"
    filter: bool = True
    motion: bool = False
    motion_every: Count = 1
    selection: Annotated[Selection, Lowercase] = "dec"
    key_poses: Annotated[int, Field(ge=1, le=16)] = 8
    grid_side: Annotated[int, Field(ge=96, le=1024)] = 299
    square_tiles: bool = False

    def encode(self, poses: NDArray[Any], picture_side: float) -> NDArray[np.float32]:
        return polar(poses) if self.encoding == "polar" else cartesian(poses, picture_side)


@dataclass(frozen=True)
class Gatherer:
    """`embedding` maps encoded poses to their embedding, and to their error over the threshold."""

    pose_models: PoseModels
    embedding: Session
    method: ActarMethod
    fps: float
    encoder: FeatureUnion | None = None  # Of motion descriptors.

    def __call__(self, window: Sequence[TrackedFrame]) -> list["Evidence"]:
        """The key actor's first. Empty if nobody is there."""
        tracks = ranked_tracks(window)[: 1 if self.method.actors == "key" else MAX_ACTORS]
        actors = (Tracklet.of(window, track, self.pose_models.pose_of) for track in tracks)
        return [Evidence(self, window, actor) for actor in actors]


class Evidence:
    """`grid`, `movement` and `motion` are the classifier's inputs. Only those read are made."""

    def __init__(self, gatherer: Gatherer, window: Sequence[TrackedFrame], actor: Tracklet) -> None:
        self._gatherer, self._window, self.actor = gatherer, window, actor
        self._method = method = gatherer.method
        encoded = method.encode(actor.poses, max(actor.frames[0].picture.shape))
        self._points, self._errors = gatherer.embedding.run(encoded)
        self.rejected: NDArray[np.bool_] = (self._errors > 1) & method.filter

    @property
    def grid(self) -> Picture:
        count, rejected = self._method.key_poses, self.rejected
        # Where too few pass, the least bad of the others fill the grid.
        kept = np.sort(np.lexsort((self._errors, rejected))[: max((~rejected).sum(), count)])
        keys = kept[key_indices(self._points[kept], count, self._method.selection)]
        return grid(self.actor, keys.tolist(), self._method.grid_side, self._method.square_tiles)

    @property
    def movement(self) -> NDArray[np.float32]:
        return movement(self.actor, self._gatherer.fps)

    @property
    def motion(self) -> NDArray[np.float32]:
        """Empty without an encoder."""
        if not (encoder := self._gatherer.encoder):
            return np.zeros(0, np.float32)
        records = motion_records(self._window, self.actor, self._method.motion_every)
        return motion_vector(encoder, records)
