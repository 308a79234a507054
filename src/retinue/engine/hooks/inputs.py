"""`on_input`: a prompt, a steer or a rubric, before it is stored."""

from dataclasses import dataclass
from typing import Any

from retinue.core.acceptance import accept_prompt
from retinue.core.commands import Screening
from retinue.core.content import Content, Text
from retinue.core.errors import InvalidInput
from retinue.core.limits import Limits
from retinue.core.rules.hooks import rejection, veto
from retinue.definitions.hooks import Parts
from retinue.definitions.tools import ToolContext
from retinue.engine.hooks.chain import HookChain, Unusable


async def on_input(
    hooks: HookChain,
    context: ToolContext,
    content: Content,
    limits: Limits,
    *,
    text_only: bool = False,
) -> tuple[Content, Screening]:
    """Raises `Rejected`."""
    passed, rulings = await hooks.ask("on_input", context, _Input(limits, text_only), content)
    if stopped := veto(rulings):
        raise rejection(stopped)
    return passed, Screening(hooks.names("on_input"), rulings)


@dataclass(frozen=True)
class _Input:
    limits: Limits
    text_only: bool

    def show(self, value: Content) -> tuple[object, ...]:
        return (Parts(value),)

    def take(self, value: Content, returned: Any) -> Content:
        try:
            content = accept_prompt(returned, self.limits)
        except InvalidInput as error:
            raise Unusable(f"What it returned is not a prompt. {error}") from None
        if self.text_only and not all(isinstance(part, Text) for part in content):
            raise Unusable("It gave an attachment to a steer or a rubric, which is only text.")
        return content
