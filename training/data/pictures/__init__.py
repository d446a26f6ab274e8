"""Training data for `digits`: what the picture normaliser really produces, made without anyone's photos."""
