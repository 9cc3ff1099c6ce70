"""Live frames: a GenICam camera, a replayed file or the simulated scene."""
