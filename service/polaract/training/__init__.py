"""What the learning of every kind of model shares, and teaching. None of it needs torch."""
