"""The PyTorch reference: written to be read. The exporter makes it fast."""
