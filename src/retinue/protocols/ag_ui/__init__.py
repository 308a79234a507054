"""AG-UI, the protocol of chat front ends. Its thread is a session, and its subagent a member's run.

Its run is one request, which streams the session's log until the turn ends or awaits a ticket.
"""
