"""A simulated table seen from above, on which a hand moves things."""
