"""Training data for `digits`: MNIST-style tensors and generated pictures, made without anyone's photos."""
