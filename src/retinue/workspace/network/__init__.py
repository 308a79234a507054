"""The proxy that is a sandbox's only way out: which hosts it reaches, and with which secrets."""
