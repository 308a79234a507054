"""A harness's own tool call, pieced together from its reports."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from acp import schema as s

from retinue.core.content import ToolCall, storable

Report = s.ToolCallStart | s.ToolCallProgress | s.ToolCallUpdate


@dataclass
class ObservedCall:
    name: str
    id: str | None = None  # ours, once it is committed
    asked: bool = False
    _known: dict[str, Any] = field(default_factory=dict)

    def update(self, report: Report) -> None:
        """A report gives only the fields that have changed."""
        self._known |= {name: value for name, value in report if value is not None}

    def as_call(self) -> ToolCall:
        given = self._known.get("raw_input")
        if not isinstance(given, dict) or not given:
            given = {"title": self._known.get("title", ""), **({"input": given} if given else {})}
        return ToolCall(self.id or "", self.name, _json(given), observed=True)

    def output(self) -> str:
        if content := self._known.get("content"):
            return storable("\n\n".join(map(_shown, content)))
        raw = self._known.get("raw_output", "")
        return storable(raw) if isinstance(raw, str) else _json(raw)


def name_of(report: Report) -> str:
    """Few harnesses give a name. Most give a kind, such as `edit`, and all a title."""
    kind = None if report.kind == "other" else report.kind
    return re.sub(r"[^A-Za-z0-9_-]+", "_", report.name or kind or report.title or "other")[:96]


def text_in(block: Any) -> str:
    return block.text if isinstance(block, s.TextContentBlock) else f"[{block.type}]"


def _shown(item: Any) -> str:
    if isinstance(item, s.ContentToolCallContent):
        return text_in(item.content)
    return _json(item.model_dump(mode="json", exclude_none=True))


def _json(value: object) -> str:
    return storable(json.dumps(value, ensure_ascii=False))
