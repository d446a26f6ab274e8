"""How well pictures are read. Each module is a command, such as `python -m benchmarks.reading.pages`."""
