"""A picture of ActAR's reasoning: the tracks, the chosen actor, the rejected poses and the grid."""

import cv2
import numpy as np

from polaract.clips.frame import Frames
from polaract.clips.sampling import even_indices
from polaract.pipeline.classify import one_window
from polaract.polarization.views import Picture, sheet, titled
from polaract.recognizers.actar.evidence import Evidence
from polaract.recognizers.actar.grid import draw_pose
from polaract.recognizers.actar.people import TrackedFrame
from polaract.recognizers.actar.recognizer import ActAR
from polaract.schemas import Prediction

_CHOSEN, _OTHER, _REJECTED = (0, 220, 255), (255, 255, 255), (40, 40, 255)
_TILES, _TILE_WIDTH = 12, 320


def explain(model: ActAR, frames: Frames) -> tuple[Prediction, Picture]:
    """On the clip's central window."""
    picked, stream = dict(one_window(model.card, frames)), model.stream()
    for frame in picked.values():
        stream.update(frame)
    window, prediction = list(stream.window), stream.predict()
    evidence = next(iter(model.gather(window)), None)

    shown = np.array(even_indices(len(window), _TILES))
    for place in evidence.actor.places[evidence.rejected] if evidence else []:
        shown[abs(shown - place).argmin()] = place
    tiles = [_tile(window[place], place, list(picked)[place], evidence) for place in shown]
    left = sheet(tiles, 3)

    grid = evidence.grid if evidence else np.zeros((8, 8, 3), np.uint8)
    panel = np.zeros((len(left), side := len(left) * 2 // 3, 3), np.uint8)
    panel[-side:] = cv2.resize(grid, (side, side))
    lines = [
        f"{prediction.label} {prediction.scores[prediction.label]:.0%}",
        prediction.reason or "",
    ]
    if evidence:
        lines[1] = f"actor: track {evidence.actor.track}, in yellow"
        lines.append(
            f"{evidence.rejected.sum()} of {len(evidence.rejected)} poses rejected, in red"
        )
    for row, line in enumerate(lines):
        titled(panel[30 * row :], line)
    return prediction, np.hstack([left, panel])


def _tile(moment: TrackedFrame, place: int, index: int, evidence: Evidence | None) -> Picture:
    scale = _TILE_WIDTH / max(moment.picture.shape)
    tile = np.dstack([cv2.resize(moment.picture, None, None, scale, scale, cv2.INTER_AREA)] * 3)
    for track, person in moment.people.items():
        chosen = evidence is not None and track == evidence.actor.track
        left, top, right, bottom = np.round(person.box * scale).astype(int).tolist()
        colour = _CHOSEN if chosen else _OTHER
        cv2.rectangle(tile, (left, top), (right, bottom), colour, 1 + chosen)
        cv2.putText(tile, str(track), (left + 3, bottom - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour)
        if evidence and chosen and person.pose is not None:
            rejected = evidence.rejected[evidence.actor.places == place].any()
            draw_pose(tile, person.pose * scale, _REJECTED if rejected else None)
    return titled(tile, f"frame {index}")
