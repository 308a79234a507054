"""Pure folds over facts: what readers of a session are shown. No I/O, clock or protocol."""
