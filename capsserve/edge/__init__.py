"""What runs on an edge device. A bundle carries a copy of this, and of what it imports, as the package `reader`."""
