"""Trains, evaluates and converts models for polaract."""
