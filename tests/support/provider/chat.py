"""OpenAI Chat Completions."""

from tests.support.provider.script import (
    Call,
    Invalid,
    Item,
    Think,
    content_items,
    result_items,
    words,
)

CALL_ID = r".{1,40}"
OVERFLOW = "This model's maximum context length is {window} tokens. Your messages have {size}."
BROKEN = {"error": {"type": "server_error", "code": None, "message": "The server had an error."}}


def error(status):
    kind = "server_error" if status.status >= 500 else "invalid_request_error"
    return {"error": {"message": status.message, "type": kind, "param": None, "code": status.code}}


def read(body):
    instructions, items = "", []
    for message in body["messages"]:
        role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
        if content is None and not calls:
            raise Invalid("Invalid value for 'content': expected a string, got null.")
        if role in ("system", "developer") and not items:
            instructions += "".join(item.text for item in content_items(role, content))
        elif role == "tool":
            items += result_items(message["tool_call_id"], content)
        else:
            items += content_items(role, content)
        for call in calls or ():
            function = call["function"]
            items.append(Item(role, "call", function["arguments"], call["id"], function["name"]))
    return instructions, [tool["function"]["name"] for tool in body.get("tools", ())], items


def chunk(delta, finish=None, **more):
    """One event, for a stream that a test writes itself."""
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return {**head, "choices": choices, **more}


def write(reply, model, new_id, sign):
    """The events of the reply's parts, and those that end it."""
    head = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk", "model": model}
    head["created"] = 1_760_000_000

    deltas, calls = [{"role": "assistant", "content": ""}], 0
    for part in reply.parts:
        if isinstance(part, Think):  # As DeepSeek, vLLM and llama.cpp send it.
            deltas += [{"reasoning_content": word} for word in words(part.text)]
        elif isinstance(part, Call):
            start = {"id": part.id or new_id("call"), "type": "function"}
            pieces = [{**start, "function": {"name": part.name, "arguments": ""}}]
            pieces += [{"function": {"arguments": word}} for word in words(part.text)]
            deltas += [{"tool_calls": [{"index": calls, **piece}]} for piece in pieces]
            calls += 1
        else:
            deltas += [{"content": word} for word in words(part)]
    finish = "length" if reply.end == "length" else "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    ending = [chunk({}, finish, **head), {**head, "choices": [], "usage": usage}, "[DONE]"]
    return [chunk(delta, **head) for delta in deltas], ending
