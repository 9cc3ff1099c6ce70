"""Events: finding them in predictions, storing them, and telling others."""
