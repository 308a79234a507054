"""What commands read from a terminal, and what they print."""
