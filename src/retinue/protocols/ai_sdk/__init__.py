"""The UI message stream of Vercel's AI SDK. Its chat is a session, and each turn is two messages:
the user's, and one of the assistant's that grows until the turn ends.
"""
