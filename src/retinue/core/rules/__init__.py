"""The rules that `decide` is made of, one subject to a file."""
