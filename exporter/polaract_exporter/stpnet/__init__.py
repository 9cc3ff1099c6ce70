"""STP-Net, its baselines and its streaming form."""
