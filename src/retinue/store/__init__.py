"""The fact log and its index, in plain SQL over one small database protocol."""
