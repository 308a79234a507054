"""Sessions, their threads and their resources."""
