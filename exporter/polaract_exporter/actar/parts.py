"""A bundle's detector, pose and flow graphs: ours, converted once, or a user's own."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import onnx

from polaract.cache import cached
from polaract.errors import BundleError
from polaract.files import checksum
from polaract.recognizers.actar.people import DETECTOR_GRAPH, FLOW_GRAPH, POSE_GRAPH
from polaract.session import Session
from polaract_exporter.actar.blazepose import convert_blazepose, drop_mask
from polaract_exporter.actar.detr import convert_detr, quantize_detr
from polaract_exporter.pretrained import BLAZEPOSE, DETR, PretrainedPart

_Conversion: TypeAlias = Callable[[Path, Path], None]

_OURS = {DETECTOR_GRAPH: (DETR, convert_detr), POSE_GRAPH: (BLAZEPOSE, convert_blazepose)}


def install_pose_models(
    bundle: Path,
    detector: Path | None = None,
    pose: Path | None = None,
    flow: Path | None = None,
    int8_detector: bool = False,
    masks: bool = True,
) -> dict[str, dict[str, str]]:
    """Gives each part's source and licence. `int8_detector` and `masks` apply to ours alone."""
    credits = {}
    trims = {
        DETECTOR_GRAPH: quantize_detr if int8_detector else None,
        POSE_GRAPH: None if masks else drop_mask,
    }
    for name, own in {DETECTOR_GRAPH: detector, POSE_GRAPH: pose, FLOW_GRAPH: flow}.items():
        if own:
            if not own.is_file():
                raise BundleError(f"{name.removesuffix('.onnx')}: there is no file {own}")
            Session(own)
            onnx.save(onnx.load(own), bundle / name)  # With any weights that lay beside it.
            credits[name] = {"source": own.name, "sha256": checksum(own), "licence": "its owner's"}
        elif name in _OURS:
            shutil.copyfile(_converted(*_OURS[name], trims[name]), bundle / name)
            credits[name] = _OURS[name][0].credit()
    return credits


def _converted(part: PretrainedPart, convert: _Conversion, trim: _Conversion | None) -> Path:
    key = f"onnx-{part.sha256[:24]}"
    whole = cached(key, lambda draft: convert(part.fetch(), draft / "onnx")) / "onnx"
    if not trim:
        return whole
    return cached(f"{key}-{trim.__name__}", lambda draft: trim(whole, draft / "onnx")) / "onnx"
