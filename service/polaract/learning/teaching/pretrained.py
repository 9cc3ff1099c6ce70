"""The trained STP-Net on whose features a model is taught: which bundles can serve, and how."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from polaract.errors import SettingError
from polaract.files import checksum
from polaract.learning.manifest import folded
from polaract.learning.splits import Split, seen_subjects
from polaract.polarization.layouts import Layout
from polaract.recognizers.bundle import Card, read_card
from polaract.recognizers.loading import load
from polaract.recognizers.session import Session
from polaract.recognizers.stpnet import STEP_GRAPHS
from polaract.recognizers.taught.network import (
    NETWORK_GRAPH,
    VECTOR_LENGTH,
    Network,
    NetworkStream,
    NetworkUse,
    histories,
)

if TYPE_CHECKING:
    from polaract.learning.teaching.teacher import TeachOptions


@dataclass(frozen=True)
class Pretrained:
    name: str
    card: Card
    network: Network
    sha256: str

    @classmethod
    def copied(
        cls, source: Path, bundle: Path, parts: Split, options: "TeachOptions"
    ) -> "Pretrained":
        """Copies into `bundle` the step graph that a CPU would serve."""
        name, card = source.resolve().name, read_card(source)
        check_network(name, card)
        if leaked := _seen_among(card, parts.subjects()["test"]):
            raise SettingError(
                f"features: {name} has seen the test subjects {', '.join(leaked)}; test on others"
            )
        if options.fps not in (None, card.fps):
            raise SettingError(
                f"features: {name} runs at {card.fps:g} fps, so the model can't have another rate"
            )
        graph = source / STEP_GRAPHS[load(source, "cpu").precision]
        session = Session(copy := shutil.copyfile(graph, bundle / NETWORK_GRAPH))
        if not (kept := [session.inputs[state][1] for state in histories(session)]):
            raise _refusal(name, "keeps no features of single frames")
        polarized = card.polarized and options.polarization and _all_polarized(parts)
        use = NetworkUse(
            reach=card.frames - 1 - min(kept), polarized=polarized, mirror=options.mirror
        )
        network = Network(session, use)
        if (count := network.still.shape[1]) > VECTOR_LENGTH:
            raise _refusal(name, f"has {count} features, and at most {VECTOR_LENGTH} fit")
        # Teaching takes every still scene to have the same features, which stand for `none`.
        picture = np.random.default_rng(0).integers(2**16, size=(4, *network.size[::-1]))
        other = NetworkStream(network).update(picture.astype(np.uint16))
        if not np.allclose(other, network.still, rtol=0.01, atol=0.01):
            raise _refusal(name, "reads pictures and not their motion, as it has no flow_scales")
        return cls(name, card, network, checksum(copy))

    def seen_in_validation(self, parts: Split) -> list[str]:
        """Those that the network has seen, of the subjects by which teaching is validated."""
        subjects = parts.subjects()
        return _seen_among(self.card, subjects["validation"] or subjects["training"])

    def named_in(self, card: Card) -> Card:
        """The taught model's card, with what its network reads, and whom it has seen."""
        inputs = card.inputs + (self.card.inputs if self.network.use.polarized else [])
        subjects = card.training["subjects"] | {"earlier": sorted(seen_subjects(self.card))}
        changes = {
            "size": self.network.size,
            "inputs": list(dict.fromkeys(inputs)),
            "parts": {NETWORK_GRAPH: {"source": self.name, "sha256": self.sha256}},
            "training": card.training | {"features": self.name, "subjects": subjects},
        }
        return card.model_copy(update=changes)


def check_network(name: str, card: Card) -> None:
    """Refuses a bundle of which the card shows that it has no features to teach on."""
    faults = {
        "is an ActAR, which describes people and not frames": card.kind == "actar",
        "is a taught model": card.kind == "taught",
        "was imported, and has no step graph": "imported_from" in card.training,
        "doesn't stream: it reads only whole windows": not card.streams,
        "reads masked frames": card.mask != "none",
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise _refusal(name, fault)


def _seen_among(card: Card, subjects: Sequence[str]) -> list[str]:
    known = set(map(folded, seen_subjects(card)))
    return [subject for subject in subjects if folded(subject) in known]


def _all_polarized(parts: Split) -> bool:
    """Whether every file holds polarization, and without loss."""
    clips = {example.clip for example in parts.training + parts.validation}
    firsts = (next(clip.frames(polarized=False), None) for clip in clips)
    return all(x and x.layout is not Layout.INTENSITY and not x.lossy for x in firsts)


def _refusal(name: str, fault: str) -> SettingError:
    return SettingError(
        f"features: {name} {fault}; give a bundle that `polaract-exporter train stpnet` made"
    )
