"""From a file or an array to a model's input: decode, find the writing, crop and level.

Edge bundles carry a copy of this package. It must run on Python 3.10 and import nothing else of capsserve.
"""
