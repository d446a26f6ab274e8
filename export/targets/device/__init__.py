"""Scripts that an edge bundle carries. They run on Python 3.10, without capsserve."""
