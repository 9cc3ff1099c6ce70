"""From a recipe and a split to an ActAR bundle's files."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from polaract.errors import ClipError
from polaract.features.dense import DenseMotion
from polaract.features.union import FeatureUnion
from polaract.labels.examples import Example
from polaract.labels.splits import Split, folds
from polaract.progress import console, track
from polaract.recognizers.actar.actor import Tracklet, ranked_tracks
from polaract.recognizers.actar.evidence import EMBEDDING_GRAPH, Gatherer
from polaract.recognizers.actar.people import PoseModels, TrackedFrame
from polaract.recognizers.actar.poses import confidence
from polaract.recognizers.actar.surroundings import motion_records
from polaract.schemas import NO_ACTION, UNKNOWN
from polaract.session import Session
from polaract.training.cache import DescribedClip
from polaract.training.driver import Fitted
from polaract.training.ridge import MOST_SAMPLES, Origin
from polaract.training.windows import ExampleWindows, windows_of
from polaract_exporter.actar.autoencoder import fit_embedding, read_coco_poses
from polaract_exporter.actar.backbone import Backbone
from polaract_exporter.actar.head import write_classifier
from polaract_exporter.actar.parts import install_pose_models
from polaract_exporter.actar.track_cache import mirrored, read_tracks, tracked_clips
from polaract_exporter.onnx_export import write_onnx
from polaract_exporter.pretrained import backbone_part
from polaract_exporter.recipe import ActarRecipe

_FOLDS = 5
_MOST_WINDOWS = 16  # Of one example.
_CODEBOOK_WINDOWS = 100
_CONFIDENT = 0.7
_NO_PEOPLE = "hardly any person is seen in these clips, and ActAR reads people alone"


class ActarLearner:
    def __init__(self, recipe: ActarRecipe) -> None:
        self._recipe, self._tracks = recipe, lru_cache(1)(read_tracks)

    def plan(self, examples: list[Example], bundle: Path) -> float:
        self._untested = examples
        if any(example.timed for example in examples):
            # The tracker needs about its usual rate, and each frame is costly.
            fewest, fps = self._recipe.key_poses + 4, self._recipe.fps
            self._recipe = self._recipe.with_window_for(examples, fewest, fps, 1.25 * fps)
        return self._recipe.frames / self._recipe.fps

    def fit(self, parts: Split, bundle: Path) -> Fitted:
        console.print(parts.table())
        recipe = self._recipe
        backbone = Backbone(recipe)
        coco = read_coco_poses(recipe.coco_poses) if recipe.coco_poses else None
        credits = {"backbone": backbone_part(recipe.backbone).credit()} | install_pose_models(
            bundle, recipe.detector, recipe.pose, recipe.flow, recipe.int8_detector, masks=False
        )
        # Event rules need recordings that the model never saw.
        learnt = parts.training + ([] if parts.validates_events else parts.validation)
        seen = parts.training + parts.validation if recipe.epochs else learnt
        labels = sorted(
            {*parts.labels, NO_ACTION, *[UNKNOWN] * bool(recipe.keep)}, key=_unknown_last
        )
        facts = {"inputs": ["intensity"], "streams": True, "method": recipe.method.model_dump()}
        card = recipe.card(self._untested, labels=labels, parts=credits, **facts)
        clips = tracked_clips(seen, models := PoseModels(bundle, "auto"), card)
        windows = list(windows_of(clips, seen, card.window_s, card.fps))

        poses = self._confident_poses(clips) if coco is None else coco
        embedding = fit_embedding(poses, recipe.method, max(recipe.size), recipe.seed)
        some = torch.from_numpy(recipe.method.encode(poses[:2], max(recipe.size)))
        write_onnx(embedding, {"poses": some}, ["embedding", "error"], bundle / EMBEDDING_GRAPH)
        encoder = self._fitted_encoder(windows, models, bundle) if recipe.motion else None
        gather = Gatherer(
            models, Session(bundle / EMBEDDING_GRAPH), recipe.method, card.fps, encoder
        )

        span_s = card.frames / card.fps
        with TemporaryFile(dir=bundle) as grid_file, TemporaryFile(dir=bundle) as map_file:
            origins, inputs = self._evidence(windows, gather, grid_file)
            grids = np.memmap(grid_file, np.uint8, "r").reshape(-1, *[recipe.grid_side] * 2, 3)
            maps, splits = backbone.frozen_maps(grids, map_file), folds(seen, _FOLDS, span_s)
            if recipe.epochs:  # Only clips that the backbone never learnt from can validate it.
                splits, rows = [parts], defaultdict(list)
                for row, origin in enumerate(origins):
                    rows[origin.example].append(row)
                targets = np.array([labels.index(origin.example.label) for origin in origins])
                backbone.fine_tune(maps, [rows[e] for e in parts.training if e in rows], targets)
            inputs = {"grid": grids} | {x: v for x, v in inputs.items() if getattr(recipe, x)}
            features, keep = backbone.features(maps), recipe.keep or 0.99
            write_classifier(
                bundle, card, backbone, features, inputs, origins, learnt, splits, keep
            )
        return Fitted(card)

    def _confident_poses(self, clips: list[DescribedClip]) -> NDArray[Any]:
        """Or else the better half."""
        poses = [
            person.pose
            for clip in clips
            for example in clip.examples
            for at in clip.positions(example)
            for person in self._tracks(clip.folder)[at].people.values()
            if person.pose is not None
        ]
        if len(poses) < 20:
            raise ClipError(_NO_PEOPLE)
        sureness = confidence(everyone := np.array(poses))
        return np.asarray(everyone[sureness >= min(_CONFIDENT, np.median(sureness)), :, :2])

    def _fitted_encoder(
        self, windows: list[ExampleWindows[Any]], models: PoseModels, bundle: Path
    ) -> FeatureUnion:
        """Its codebook is fitted to the middle windows of some of the examples."""
        records = []
        for own in islice(windows, None, None, math.ceil(len(windows) / _CODEBOOK_WINDOWS)):
            _, frames = (cut := list(self._cut(own, _MOST_WINDOWS)))[len(cut) // 2]
            for key in ranked_tracks(frames)[:1]:
                actor = Tracklet.of(frames, key, models.pose_of)
                records.append(motion_records(frames, actor, self._recipe.motion_every))
        if not records:
            raise ClipError(_NO_PEOPLE)
        (dense := DenseMotion(version=1, mirror=self._recipe.mirror)).fit(
            np.hstack(records)[dense.name], bundle
        )
        return FeatureUnion([dense])

    def _evidence(
        self, windows: list[ExampleWindows[Any]], gather: Gatherer, grids: IO[bytes]
    ) -> tuple[list[Origin], dict[str, NDArray[Any]]]:
        """Writes each window's grid, and gives its origin, its movement and its motion."""
        origins, inputs, mirror = list[Origin](), defaultdict(list), self._recipe.mirror
        for own in track(windows, "Drawing grids"):
            cut = list(self._cut(own, min(MOST_SAMPLES // len(windows) + 1, _MOST_WINDOWS)))
            ends_s = []
            # Mirror images take turns with the originals.
            for turn, (end_s, frames) in enumerate(cut * 2 if mirror and len(cut) == 1 else cut):
                for found in gather(list(map(mirrored, frames)) if mirror and turn % 2 else frames):
                    grids.write(found.grid.tobytes())
                    inputs["movement"].append(found.movement)
                    inputs["motion"].append(found.motion)
                    ends_s.append(end_s)
            origins += [Origin(own.example, end_s, share=1 / len(ends_s)) for end_s in ends_s]
            if not ends_s and own.example.label != NO_ACTION:
                console.print(f"No person is seen in {own.example.name}")
        labels = {each.example.label for each in windows} - {NO_ACTION}
        if empty := sorted(labels - {origin.example.label for origin in origins}):
            raise ClipError(f"no person is seen in any clip of {', '.join(empty)}")
        grids.flush()
        return origins, {name: np.array(values) for name, values in inputs.items()}

    def _cut(
        self, own: ExampleWindows[Any], most: int
    ) -> Iterator[tuple[float, list[TrackedFrame]]]:
        """Windows, with their last frames' times. A clip's are about those that classify it."""
        frames, span, ends = self._recipe.frames, own.span, own.some_ends(2, most)
        if not len(ends):
            spare = max(len(span) - frames, 0)
            count = min(math.ceil(spare / self._recipe.predict_every) + 1, most)
            ends = span[-1] - np.linspace(spare, 0, count).astype(int)
        for end in ends.tolist():
            tracks = self._tracks(own.clip.folder)
            yield own.clip.times_s[end], tracks[max(end + 1 - frames, span.start) : end + 1]


def _unknown_last(label: str) -> tuple[bool, str]:
    return label == UNKNOWN, label
