"""From a command's arguments to an open app, a loaded team and a session."""
