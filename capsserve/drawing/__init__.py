"""Pictures for people: sheets of images, and how one answer came about."""
