"""Teaching a model from a few examples, in seconds and without torch."""
