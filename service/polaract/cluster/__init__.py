"""The same recognizers, run on the nodes of a Ray cluster. Import it only if one is asked for."""
