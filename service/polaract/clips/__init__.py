"""Recorded clips: read them, write them and resample them in time."""
