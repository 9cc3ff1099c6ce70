"""Measures of clips and events, and their report."""
