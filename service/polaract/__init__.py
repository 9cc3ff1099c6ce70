"""Live action recognition for polarization cameras."""

import os
from pathlib import Path

# ONNX Runtime reads this once, as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# The demo bundle and the recipes lie in the package in a wheel, and at the top of a checkout.
_package = Path(__file__).parent
SHIPPED_MODELS = (_package if (_package / "models").is_dir() else _package.parents[1]) / "models"
