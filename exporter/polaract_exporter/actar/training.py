"""From a recipe and a split to an ActAR bundle's files."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from polaract.clips.sampling import even_indices
from polaract.errors import BundleError, ClipError
from polaract.learning.examples import Example, by_recording
from polaract.learning.splits import Split, folds
from polaract.learning.teaching.codebook import codebook_of
from polaract.learning.teaching.graphs import write_encoder
from polaract.progress import console, track
from polaract.recognizers.actar.actor import Tracklet, ranked_tracks
from polaract.recognizers.actar.evidence import EMBEDDING_GRAPH, Gatherer
from polaract.recognizers.actar.people import PoseModels
from polaract.recognizers.actar.poses import confidence
from polaract.recognizers.actar.recognizer import CLASSIFIER_GRAPH
from polaract.recognizers.actar.surroundings import moving_places
from polaract.recognizers.bundle import Card
from polaract.recognizers.session import Session
from polaract.recognizers.taught.descriptors import VERSION as DESCRIPTORS_VERSION
from polaract.recognizers.taught.features import ENCODER_GRAPH
from polaract.schemas import NO_ACTION, UNKNOWN
from polaract_exporter.actar.autoencoder import fit_embedding, read_coco_poses
from polaract_exporter.actar.classifier import Classifier, GridFeatures
from polaract_exporter.actar.heads import Fold, Samples, fit_head
from polaract_exporter.actar.parts import install_pose_models
from polaract_exporter.actar.track_cache import TrackCache, Tracks, mirrored, read_tracks
from polaract_exporter.onnx_export import TOLERANCE, write_onnx
from polaract_exporter.pretrained import backbone_part
from polaract_exporter.recipe import FILES, ActarRecipe
from polaract_exporter.windows import TimedWindows, WindowCutter, windows_of

_FOLDS = 5
_MOST_TIMED_WINDOWS = 16  # Of one example.
_CODEBOOK_WINDOWS = 100
_CONFIDENT = 0.7
_NO_PEOPLE = "hardly any person is seen in these clips, and ActAR reads people alone"


def train_actar(recipe: ActarRecipe, split: Split, bundle: Path) -> Card:
    coco = read_coco_poses(recipe.coco_poses) if recipe.coco_poses else None
    parts = {"backbone": backbone_part(recipe.backbone).credit()}
    parts |= install_pose_models(
        bundle, recipe.detector, recipe.pose, recipe.flow, recipe.int8_detector, masks=False
    )
    card = Card(
        **recipe.model_dump(include=set(Card.model_fields)),
        labels=sorted({*split.labels, NO_ACTION}),
        inputs=["intensity"],
        streams=True,
        method=recipe.method.model_dump(),
        parts=parts,
        training={"recipe": recipe.model_dump(mode="json", exclude=set(FILES))},
    )
    # Event rules need recordings that the model never saw.
    seen = split.training + ([] if split.validates_events else split.validation)
    pose_models = PoseModels(bundle, "auto")
    folders = TrackCache(pose_models, card).folders(seen)
    poses = [_poses(example, tracks) for example, tracks in _with_tracks(seen, folders)]
    _write_embedding(_pooled(poses) if coco is None else coco, recipe, bundle)

    encoder = _write_encoder(seen, folders, pose_models, recipe, bundle) if recipe.motion else None
    embedding = Session(bundle / EMBEDDING_GRAPH)
    gather = Gatherer(pose_models, embedding, recipe.method, recipe.fps, encoder)
    with tempfile.TemporaryFile(dir=bundle) as file:
        clips, ends_s, movement, motion = _gather(seen, folders, gather, recipe, file)
        grids = np.memmap(file, np.uint8, "r").reshape(len(clips), *[recipe.grid_side] * 2, 3)
        targets = np.array([card.labels.index(seen[clip].label) for clip in clips])
        torch.manual_seed(recipe.seed)
        features = GridFeatures(recipe.backbone).to("cuda" if torch.cuda.is_available() else "cpu")
        if recipe.epochs:  # Only clips that the backbone never learnt from can judge it.
            held = clips >= len(split.training)
            features.fine_tune(
                grids, np.flatnonzero(~held), targets, recipe.epochs, recipe.learning_rate
            )
            masks = [Fold(~held, held)]
        else:
            masks = [
                Fold(*(_rows_of(part, seen, clips, ends_s) for part in (x.training, x.validation)))
                for x in folds(seen, _FOLDS, card.frames / card.fps)
            ]
        samples = Samples(features.of(grids), movement, motion, targets, clips, card.labels)
        usable = [fold for fold in masks if fold.training.any() and fold.held.any()]
        head = fit_head(samples, usable, recipe.movement, recipe.keep)
        classifier = Classifier(features if head.reads_grid else None, head)
        some = slice(None, None, -(-len(clips) // 3))
        inputs = ({"grid": grids} if head.reads_grid else {}) | {"movement": movement}
        inputs |= {"motion": motion} if encoder else {}
        tried = {name: torch.tensor(values[some]).float() for name, values in inputs.items()}
        card.results["export_difference"] = _export(classifier, tried, bundle)
    if not head.reads_grid:
        console.print("The grid of key poses adds little here, so the model is served without it")
        del card.parts["backbone"]
    card.training.update({"descriptors": DESCRIPTORS_VERSION} if encoder else {})
    if len(head.floors):
        card = card.model_copy(update={"labels": [*card.labels, UNKNOWN]})
    card.results.update({"validation": head.validation} if head.validation else {})
    card.training["parameters"] = sum(parameter.numel() for parameter in classifier.parameters())
    return card


def _with_tracks(
    examples: list[Example], folders: dict[Example, Path]
) -> Iterator[tuple[Example, Tracks]]:
    """One recording's tracks are open at a time."""
    read = lru_cache(1)(read_tracks)
    return ((e, read(folders[e])) for own in by_recording(examples).values() for e in own)


def _poses(example: Example, tracks: Tracks) -> NDArray[Any]:
    frames = (tracks.frames[position] for position in example.positions(tracks.times_s))
    people = (person for frame in frames for person in frame.people.values())
    return np.reshape([person.pose for person in people if person.pose is not None], (-1, 17, 3))


def _pooled(poses: list[NDArray[Any]]) -> NDArray[Any]:
    """The confident ones, or else the better half."""
    everyone = np.concatenate(poses)
    if len(everyone) < 20:
        raise ClipError(_NO_PEOPLE)
    sureness = confidence(everyone)
    return np.asarray(everyone[sureness >= min(_CONFIDENT, np.median(sureness)), :, :2])


def _write_embedding(poses: NDArray[Any], recipe: ActarRecipe, bundle: Path) -> None:
    model = fit_embedding(poses, recipe.method, max(recipe.size), recipe.seed)
    example = torch.from_numpy(recipe.method.encode(poses[:2], max(recipe.size)))
    write_onnx(model, {"poses": example}, ["embedding", "error"], bundle / EMBEDDING_GRAPH)


def _write_encoder(
    examples: list[Example],
    folders: dict[Example, Path],
    pose_models: PoseModels,
    recipe: ActarRecipe,
    bundle: Path,
) -> Session:
    """Its codebook is fitted to the middle windows of some of the examples."""
    step, places = math.ceil(len(examples) / _CODEBOOK_WINDOWS), []
    for _, tracks, windows in islice(_windows(examples, folders, recipe), None, None, step):
        middle = windows[len(windows) // 2]
        frames = tracks.frames[middle.start : middle.stop]
        for key in ranked_tracks(frames)[:1]:
            actor = Tracklet.of(frames, key, pose_models.pose_of)
            places.append(moving_places(frames, actor, recipe.motion_every))
    if not places:
        raise ClipError(_NO_PEOPLE)
    descriptors = np.concatenate([each.descriptors for each in places])
    weights = np.concatenate([each.weights / (each.weights.sum() + 1e-9) for each in places])
    write_encoder(bundle / ENCODER_GRAPH, codebook_of(descriptors, weights, recipe.mirror))
    return Session(bundle / ENCODER_GRAPH)


def _gather(
    examples: list[Example],
    folders: dict[Example, Path],
    gather: Gatherer,
    recipe: ActarRecipe,
    grids: IO[bytes],
) -> list[NDArray[Any]]:
    """Writes each window's grid, and gives its example's number, end, movement and motion."""
    rows: list[tuple[int, float, NDArray[Any], NDArray[Any]]] = []
    people_in: dict[str, bool] = defaultdict(bool)
    numbers = {example: number for number, example in enumerate(examples)}
    for example, tracks, windows in track(
        _windows(examples, folders, recipe), "Drawing grids", len(examples)
    ):
        before = len(rows)
        # Mirror images take turns with the originals.
        for turn, window in enumerate(
            windows * 2 if recipe.mirror and len(windows) == 1 else windows
        ):
            frames = tracks.frames[window.start : window.stop]
            for evidence in gather(
                list(map(mirrored, frames)) if recipe.mirror and turn % 2 else frames
            ):
                grids.write(evidence.grid.tobytes())
                end_s = tracks.times_s[window[-1]]
                rows.append((numbers[example], end_s, evidence.movement, evidence.motion))
        people_in[example.label] |= len(rows) > before
        if len(rows) == before and example.label != NO_ACTION:
            console.print(f"No person is seen in {example.name}")
    if empty := [label for label, seen in people_in.items() if not seen and label != NO_ACTION]:
        raise ClipError(f"no person is seen in any clip of {', '.join(empty)}")
    grids.flush()
    return [np.array(column) for column in zip(*rows, strict=True)]


def _windows(
    examples: list[Example], folders: dict[Example, Path], recipe: ActarRecipe
) -> Iterator[tuple[Example, Tracks, list[range]]]:
    """A cut clip's windows are those by which the service classifies it."""
    recordings, frames, labelled = by_recording(examples), recipe.frames, {}
    for example, tracks in _with_tracks(examples, folders):
        cutter = WindowCutter(tracks.times_s, frames, recipe.fps)
        if example.timed and example.recording not in labelled:
            timed = [each for each in recordings[example.recording] if each.timed]
            labelled[example.recording] = windows_of(timed, timed, {example.recording: cutter})
        own = labelled[example.recording].get(example) if example.timed else None
        if isinstance(own, TimedWindows):
            count = min(len(own.ends) // 2 + 1, _MOST_TIMED_WINDOWS)
            ends = own.ends[even_indices(len(own.ends), count)]
            yield example, tracks, [range(max(end + 1 - frames, 0), end + 1) for end in ends]
        elif own or not example.timed:
            run = max(cutter.unbroken(example.positions(tracks.times_s)), key=len)
            last = max(len(run) - frames, 0)
            starts = (*range(0, last, recipe.predict_every), last)
            yield example, tracks, [run[start : start + frames] for start in starts]


def _rows_of(
    part: list[Example], examples: list[Example], clips: NDArray[Any], ends_s: NDArray[Any]
) -> NDArray[np.bool_]:
    """Which windows end in the time of a fold's part."""
    spans = by_recording(part)
    rows = (
        (spans.get(examples[clip].recording, []), end_s)
        for clip, end_s in zip(clips, ends_s, strict=True)
    )
    return np.array(
        [any(e.bounds_s()[0] <= end_s < e.bounds_s()[1] for e in own) for own, end_s in rows]
    )


@torch.no_grad()
def _export(model: Classifier, inputs: dict[str, torch.Tensor], bundle: Path) -> float:
    write_onnx(model, inputs, ["scores"], bundle / CLASSIFIER_GRAPH)
    [scores] = Session(bundle / CLASSIFIER_GRAPH).run(*(x.numpy() for x in inputs.values()))
    if not (difference := float(abs(scores - model(*inputs.values()).numpy()).max())) <= TOLERANCE:
        raise BundleError(f"{CLASSIFIER_GRAPH} differs from torch by {difference:.2g}")
    return difference
