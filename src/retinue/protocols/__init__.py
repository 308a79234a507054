"""The protocols that a server speaks. Each decodes, encodes and routes, and imports no other."""
