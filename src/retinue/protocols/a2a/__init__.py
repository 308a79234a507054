"""A2A, served. Its context is a session, its task a turn, and `input-required` a ticket.

Only `routes` and `push` may be imported without the extra `a2a`.
"""
