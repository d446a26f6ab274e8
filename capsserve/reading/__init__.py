"""From prepared pictures to predictions: one reader for each mode.

Edge bundles carry a copy of this package. It must run on Python 3.10, with only NumPy, OpenCV and Pillow.
"""
