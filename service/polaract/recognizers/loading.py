"""From a bundle's folder to the recognizer of its kind."""

from collections.abc import Callable
from pathlib import Path

from polaract.recognizers.actar.recognizer import ActAR
from polaract.recognizers.bundle import Card, read_card
from polaract.recognizers.recognizer import Recognizer
from polaract.recognizers.session import Device
from polaract.recognizers.stpnet import StpNet

_KINDS: dict[str, Callable[[Path, Card, Device], Recognizer]] = {"stpnet": StpNet, "actar": ActAR}


def load(bundle: Path, device: Device = "auto") -> Recognizer:
    card = read_card(bundle)
    return _KINDS[card.kind](bundle, card, device)
