"""Where files last: a folder, or a bucket."""
