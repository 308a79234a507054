"""The keys of a team file. Its JSON Schema is generated from these, descriptions included."""
