"""A first look at a machine, above all one with a GPU."""
