"""Tools as the engine uses them: each plans a call and, if it has a body, runs it."""
