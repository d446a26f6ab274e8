"""The PyTorch reference as a back end."""
