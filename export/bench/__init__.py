"""`capsserve bench`: each back end, timed beside its baselines."""
