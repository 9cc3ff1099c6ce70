"""Live action recognition for polarization cameras."""

import os
from pathlib import Path

# ONNX Runtime and Ray read these once, as they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token")

# The demo bundle and the recipes lie in the package in a wheel, and at the top of a checkout.
_package = Path(__file__).parent
SHIPPED_MODELS = (_package if (_package / "models").is_dir() else _package.parents[1]) / "models"
