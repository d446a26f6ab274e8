"""What a run leaves: checkpoints, plots and the bundle."""
