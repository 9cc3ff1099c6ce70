"""Trains, evaluates and converts models for polaract."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
