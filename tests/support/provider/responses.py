"""OpenAI Responses."""

from tests.support.provider import chat
from tests.support.provider.script import (
    Call,
    Invalid,
    Item,
    Think,
    content_items,
    result_items,
    words,
)

CALL_ID = r".{1,64}"
OVERFLOW = "Your input exceeds the context window of this model."
BROKEN = {"type": "error", "code": "server_error", "message": "The server had an error."}
error = chat.error


def read(body):
    instructions, items = body.get("instructions") or "", []
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        match item.get("type", "message"):
            case "reasoning":
                if not following.get("id"):
                    raise Invalid("'reasoning' was provided without its required following item.")
                text = "".join(part["text"] for part in item["summary"])
                items.append(Item("assistant", "thinking", text, item.get("encrypted_content")))
            case "function_call":
                call = item["arguments"], item["call_id"], item["name"]
                items.append(Item("assistant", "call", *call))
            case "function_call_output":
                items += result_items(item["call_id"], item["output"])
            case "message" if item["role"] in ("system", "developer") and not items:
                instructions += "".join(i.text for i in content_items("system", item["content"]))
            case _:
                items += content_items(item["role"], item["content"])
    return instructions, [t.get("name", t["type"]) for t in body.get("tools", ())], items


def write(reply, model, new_id, sign):
    """The events of the reply's parts, and those that end it."""
    response = {"id": new_id("resp"), "object": "response", "model": model, "output": []}
    response |= {"created_at": 1_760_000_000, "status": "in_progress"}
    events, output = [{"type": "response.created", "response": response}], []
    for index, part in enumerate(reply.parts):
        start, deltas, rest = _item(part, new_id, sign)
        output.append(start | rest)
        at = {"output_index": index}
        events.append({"type": "response.output_item.added", "item": start, **at})
        events += [{**delta, "item_id": start["id"], **at} for delta in deltas]
        events.append({"type": "response.output_item.done", "item": output[-1], **at})
    usage = {
        "input_tokens": reply.input_tokens,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": reply.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    final = response | {"status": "completed", "output": output, "usage": usage}
    if reply.end == "length":
        final |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events.append({"type": f"response.{final['status']}", "response": final})
    events = [{**event, "sequence_number": number} for number, event in enumerate(events)]
    return events[:-1], events[-1:]


def _item(part, new_id, sign):
    """An output item as it starts, its deltas, and what it has gained when it is done."""
    if isinstance(part, Think):
        summary = [{"type": "summary_text", "text": part.text}] if part.text else []
        kind, at = "response.reasoning_summary_", {"summary_index": 0}
        deltas = [
            {"type": kind + "part.added", "part": {"type": "summary_text", "text": ""}, **at},
            *({"type": kind + "text.delta", "delta": word, **at} for word in words(part.text)),
        ]
        start = {"type": "reasoning", "id": new_id("rs"), "summary": []}
        done = {"summary": summary, "encrypted_content": sign(part.text)}
        return start, deltas if summary else [], done
    if isinstance(part, Call):
        start = {"type": "function_call", "id": new_id("fc"), "name": part.name, "arguments": ""}
        kind = "response.function_call_arguments.delta"
        deltas = [{"type": kind, "delta": word} for word in words(part.text)]
        return start | {"call_id": part.id or new_id("call")}, deltas, {"arguments": part.text}
    start = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": []}
    at = {"content_index": 0, "logprobs": []}
    deltas = [{"type": "response.output_text.delta", "delta": word, **at} for word in words(part)]
    content = [{"type": "output_text", "text": part, "annotations": []}]
    return start, deltas, {"content": content, "status": "completed"}
