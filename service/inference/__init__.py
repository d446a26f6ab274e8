"""From an accepted request to its predictions: queueing, decoding and batching."""
