"""ActAR: find the key actor, and recognize the action from their poses."""
