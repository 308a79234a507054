"""The direct path: ordinary requests to OpenAI's and Anthropic's formats, without their SDKs.

pydantic-ai maps, and an SDK walks and encodes, every message of every request. Here a message is
encoded once, and a body is joined from bytes. pydantic-ai still decides all else that is sent
(`template.py`), and reads any response that is not ordinary (`exchange.py`). So a format's module
need only know the common case, and raise `Unusual` at the rest.
"""
