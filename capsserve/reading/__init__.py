"""From a picture to its answer: one reader for each mode."""
