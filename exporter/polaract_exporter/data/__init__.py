"""Labelled clips: listing, splitting and caching them."""
