"""Labelled data: examples, manifests, other tools' exports, marks and splits."""
