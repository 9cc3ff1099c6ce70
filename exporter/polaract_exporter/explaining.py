"""Drawing what an answer rests on, in the way that suits the model's kind."""

from pathlib import Path

from polaract.clips.frame import Frames
from polaract.errors import SettingError
from polaract.polarization.views import Picture
from polaract.recognizers.actar.masking import PersonMask
from polaract.recognizers.actar.recognizer import ActAR
from polaract.recognizers.bundle import Card
from polaract.recognizers.taught import explaining as taught
from polaract_exporter.actar import explaining as actar
from polaract_exporter.stpnet import gradcam
from polaract_exporter.stpnet.export import load_network


def explain(
    bundle: Path, card: Card, frames: Frames, label: str | None, layer: int | None
) -> tuple[str, Picture]:
    """The label that is explained, and the picture."""
    if card.kind == "taught":
        if layer:
            raise SettingError("--layer is for STP-Net")
        explanation = taught.explain(bundle, card, frames, label)
        return explanation.label, explanation.picture()
    if card.kind == "actar":
        if label or layer:
            raise SettingError("--label and --layer are for STP-Net")
        verdict, picture = actar.explain(ActAR(bundle, card, "auto"), frames)
        return verdict.label, picture
    mask = PersonMask(bundle, "auto") if card.mask == "person" else None
    found = gradcam.explain(*load_network(bundle), frames, label, layer, mask)
    return found.label, found.picture()
