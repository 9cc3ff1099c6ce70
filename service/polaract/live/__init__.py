"""Cameras at work: their workers, ring buffers and schedulers."""
