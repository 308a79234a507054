"""Other libraries' conversations, as messages for `create_session(expert, history=...)`.

Each function takes a list of that library's objects or of their JSON, or that list as JSON text.

- System messages that open a conversation are left out, since the expert has instructions of its
  own. A later one is kept where it stands, as a user message that begins with `[System message]`.
- A call without a result gets one that says so.
- Signed or encrypted thinking goes back only to the provider that wrote it.
- So does a provider's web search in a Pydantic AI history, which keeps its citations.
- What only describes a message is dropped: usage, times, speakers' names, cache marks, and the
  other libraries' citations.
- Whatever else cannot be kept raises `InvalidInput` with its position: a file that is only a URL or
  an id, audio, any other tool that a provider ran, an encrypted summary, a result without a call.
"""

from retinue.core.content import Message as _Message
from retinue.transcripts.anthropic import from_anthropic
from retinue.transcripts.openai import from_openai
from retinue.transcripts.reading import Messages as _Messages

__all__ = ["from_anthropic", "from_openai", "from_pydantic_ai"]


def from_pydantic_ai(messages: _Messages) -> list[_Message]:
    """What Pydantic AI gives from `result.all_messages()` or `result.all_messages_json()`."""
    from retinue.transcripts.pydantic_ai import read  # That library takes seconds to load.

    return read(messages)
