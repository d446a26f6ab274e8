"""What tests and benchmarks share: composed pictures, started servers and their clients."""
