"""The supervisor, its workers, and their start and end."""
