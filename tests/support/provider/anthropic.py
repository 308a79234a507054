"""Anthropic Messages."""

from tests.support.provider.script import Call, Invalid, Item, Think, result_items, words

CALL_ID = r"[A-Za-z0-9_-]+"
OVERFLOW = "prompt is too long: {size} tokens > {window} maximum"
BROKEN = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
_STOPS = {"length": "max_tokens", "refusal": "refusal", "full": "model_context_window_exceeded"}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error(status):
    kind = _ERRORS.get(status.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": status.message}}


def read(body):
    items = []
    for message in body["messages"]:
        blocks = _blocks(message["content"])
        if not blocks:
            raise Invalid("all messages must have non-empty content")
        if blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            raise Invalid("The final block in an assistant message cannot be `thinking`.")
        for block in blocks:
            items += _items(message["role"], block)
    instructions = "".join(block["text"] for block in _blocks(body.get("system")))
    return instructions, [tool["name"] for tool in body.get("tools", ())], items


def _blocks(content):
    if isinstance(content, str):
        content = [{"type": "text", "text": content}] if content else []
    if any(block["type"] == "text" and not block["text"].strip() for block in content or ()):
        raise Invalid("text content blocks must contain non-whitespace text")
    return content or []


def _items(role, block):
    match block["type"]:
        case "text":
            return [Item(role, "text", block["text"])]
        case "thinking":
            return [Item(role, "thinking", block["thinking"], block["signature"])]
        case "redacted_thinking":
            return [Item(role, "thinking", "", block["data"])]
        case "tool_use":
            if not isinstance(block["input"], dict):
                raise Invalid("tool_use.input: Input should be a valid dictionary")
            return [Item(role, "call", Call("", block["input"]).text, block["id"], block["name"])]
        case "tool_result":
            return result_items(block["tool_use_id"], _blocks(block["content"]))
    return [Item(role, "file")]


def write(reply, model, new_id, sign):
    """The events of the reply's parts, and those that end it."""
    usage = {"input_tokens": reply.input_tokens, "output_tokens": 1}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": model}
    events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
    for index, part in enumerate(reply.parts):
        block, deltas = _block(part, new_id, sign)
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = "tool_use" if any(isinstance(part, Call) for part in reply.parts) else "end_turn"
    delta = {"stop_reason": _STOPS.get(reply.end, stop)}
    return events, [
        {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.output_tokens}},
        {"type": "message_stop"},
    ]


def _block(part, new_id, sign):
    match part:
        case Think(text=""):
            return {"type": "redacted_thinking", "data": sign("")}, []
        case Think(text=text):
            return {"type": "thinking", "thinking": "", "signature": ""}, [
                *({"type": "thinking_delta", "thinking": word} for word in words(text)),
                {"type": "signature_delta", "signature": sign(text)},
            ]
        case Call():
            call = {"type": "tool_use", "id": part.id or new_id("toolu"), "name": part.name}
            deltas = [{"type": "input_json_delta", "partial_json": w} for w in words(part.text)]
            return {**call, "input": {}}, deltas
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": w} for w in words(part)]
