"""The generator of writing on paper, from which the line reader and the finder learn."""
