"""The supervisor: the first process of a sandbox, which keeps its shells and watches its quotas.

It runs on the sandbox's own Python, 3.9 or later, so this package imports only the standard library
and itself. It holds no secret and decides no policy, and the host trusts nothing that it says.
"""
