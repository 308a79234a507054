"""The one way into a session, and the one way out, for the library and for every protocol."""
