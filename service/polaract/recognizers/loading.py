"""From a bundle's folder to the recognizer of its kind."""

from pathlib import Path

from polaract.errors import BundleError
from polaract.recognizers.bundle import Card, Precision, check_graphs, read_card, stamp
from polaract.recognizers.recognizer import Recognizer
from polaract.recognizers.stpnet import StpNet
from polaract.session import Device


def load(
    bundle: Path, device: Device = "auto", streams: int = 1, precision: Precision = "auto"
) -> Recognizer:
    """Refuses files that don't belong together. On a GPU, so many `streams` share a batch."""
    before, card = stamp(bundle), read_card(bundle)
    model = _of_kind(bundle, card, device, streams, precision)
    check_graphs(bundle, card)
    if stamp(bundle) != before:
        raise BundleError(f"{bundle} changed while it was loaded; try again when it is written")
    return model


def _of_kind(
    bundle: Path, card: Card, device: Device, streams: int, precision: Precision
) -> Recognizer:
    match card.kind:
        case "stpnet":
            return StpNet(bundle, card, device, streams, precision)
        case "actar":
            from polaract.recognizers.actar.recognizer import ActAR

            return ActAR(bundle, card, device)
        case "taught":
            from polaract.recognizers.taught.recognizer import Taught

            return Taught(bundle, card)
