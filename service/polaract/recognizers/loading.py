"""From a bundle's folder to the recognizer of its kind."""

from pathlib import Path

from polaract.recognizers.bundle import read_card
from polaract.recognizers.recognizer import Recognizer
from polaract.recognizers.session import Device
from polaract.recognizers.stpnet import StpNet


def load(bundle: Path, device: Device = "auto") -> Recognizer:
    return StpNet(bundle, read_card(bundle), device)
