"""Score a folder: list it, give each image a row in a progress file, then write the table from those rows."""
