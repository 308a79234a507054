"""What a model is shown of a thread, and how that is kept within its window."""
