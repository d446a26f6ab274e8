"""What is printed on the paper before anyone writes on it: ruling, boxes, combs and underlines."""
