"""Read labelled data, make test sets from it and measure errors. Nothing here imports torch."""
