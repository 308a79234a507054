"""Facts, state, decisions and projections. No I/O, clock, randomness or asyncio."""
