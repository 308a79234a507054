"""Dreams: a session of our own reworks a memory store, from what past sessions said."""
