"""Scripts that an edge bundle carries. They run on Python 3.10, and export points their imports at its copies."""
