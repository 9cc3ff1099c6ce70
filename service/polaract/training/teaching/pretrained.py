"""The trained STP-Net on whose features a model is taught: which bundles can serve, and how."""

import shutil
from pathlib import Path

import numpy as np

from polaract.errors import SettingError
from polaract.features.network import NETWORK_GRAPH, NetworkFeatures, histories
from polaract.files import checksum
from polaract.polarization.reduce import Size
from polaract.recognizers.bundle import Card, read_card
from polaract.recognizers.loading import load
from polaract.recognizers.stpnet import STEP_GRAPHS
from polaract.session import Session


def copy_network(source: Path, bundle: Path, polarized: bool, mirror: bool) -> NetworkFeatures:
    """Copies into `bundle` the step graph that a CPU would serve."""
    check_network(name := source.resolve().name, card := read_card(source))
    graph = source / STEP_GRAPHS[load(source, "cpu").precision]
    session = Session(shutil.copyfile(graph, bundle / NETWORK_GRAPH))
    if not (shapes := [session.inputs[state] for state in histories(session)]):
        raise _refusal(name, "keeps no features of single frames")
    network = NetworkFeatures(
        polarized=polarized and card.polarized,
        mirror=mirror,
        reach=(reach := card.frames - 1 - min(frames for _, frames, _ in shapes)),
        lag=reach // 2,
        size=Size(*session.inputs["frame"][:1:-1]),
        length=sum(channels for _, _, channels in shapes),
        sha256=checksum(graph),
    )
    network.load(bundle)
    # Teaching takes every still scene to have the same features, which stand for `none`.
    picture = np.random.default_rng(0).integers(2**16, size=session.inputs["frame"][1:])
    if abs(network.stream()(picture.astype(np.uint16))).max() > 0.05:
        raise _refusal(name, "reads pictures and not their motion, as it has no flow_scales")
    return network


def check_network(name: str, card: Card) -> None:
    """Refuses a bundle of which the card shows that it has no features to teach on."""
    faults = {
        "is an ActAR, which describes people and not frames": card.kind == "actar",
        "is a taught model": card.kind == "taught",
        "was imported, and has no step graph": card.training.imported_from,
        "doesn't stream: it reads only whole windows": not card.streams,
        "reads masked frames": card.mask != "none",
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise _refusal(name, fault)


def _refusal(name: str, fault: str) -> SettingError:
    return SettingError(
        f"features: {name} {fault}; give a bundle that `polaract-exporter train stpnet` made"
    )
