"""How well pictures are read: `python -m benchmarks.reading.pictures` and `python -m benchmarks.reading.rows`."""
