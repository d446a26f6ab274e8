"""From a recipe and its data to batches."""
