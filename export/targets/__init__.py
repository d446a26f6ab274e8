"""What each target gets: its graphs, and the files around them."""
