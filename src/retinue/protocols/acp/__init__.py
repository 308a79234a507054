"""The Agent Client Protocol, served to an editor on stdio. It has no routes.

Its session is ours, its prompt is a turn, and a request for permission is a ticket.
"""
