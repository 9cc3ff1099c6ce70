"""From a bundle's folder to the recognizer of its kind."""

from pathlib import Path

from polaract.recognizers.actar.recognizer import ActAR
from polaract.recognizers.bundle import read_card
from polaract.recognizers.recognizer import Recognizer
from polaract.recognizers.session import Device
from polaract.recognizers.stpnet import StpNet


def load(bundle: Path, device: Device = "auto", streams: int = 1) -> Recognizer:
    """On a GPU, so many streams share a batch."""
    match (card := read_card(bundle)).kind:
        case "stpnet":
            return StpNet(bundle, card, device, streams)
        case "actar":
            return ActAR(bundle, card, device)
