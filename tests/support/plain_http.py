"""Options for a client of a server on loopback."""

import ssl

PLAIN = {"timeout": 60, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
"""It trusts no certificate, since to read the system's takes longer than most requests do."""
