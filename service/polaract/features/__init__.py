"""What is read from each frame, as named blocks of features."""
