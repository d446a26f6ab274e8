"""The steps of a run: losses, optimisers and validation."""
