"""The team: a front desk, billing, and the house rules that both work under."""

import os
import re
from typing import Any

from shop import Shop

from retinue import Ask, Expert, Hook, Team, ToolContext, tool
from retinue.hooks import Call, CallResult, ModelRequest, Parts

CARD = re.compile(r"\b(?:\d[ -]?){12,18}\d\b")
LARGEST_UNAPPROVED_CENTS = 2000

Context = ToolContext[Shop]


def redact(content: Parts) -> Parts:
    return content.map_text(lambda text: CARD.sub("[card]", text))


class HouseRules(Hook[Shop]):
    async def on_input(self, context: Context, content: Parts) -> Parts:
        return redact(content)

    def before_model(self, context: Context, request: ModelRequest) -> ModelRequest | None:
        if context.deps.may_be_refunded(context.metadata["customer"]):
            return None
        return request.replace(tools=[each for each in request.tools if each.name != "refund"])

    async def before_tool(self, context: Context, call: Call) -> Ask | None:
        large = call.name == "refund" and call.arguments["cents"] > LARGEST_UNAPPROVED_CENTS
        return Ask() if large else None

    async def after_tool(self, context: Context, call: Call, result: CallResult) -> CallResult:
        return result.replace(content=redact(result.content))


@tool(idempotent=True)
def list_orders(context: Context) -> list[dict[str, Any]]:
    """The customer's orders, with what was paid and what has been refunded."""
    return context.deps.orders(context.metadata["customer"])


@tool(idempotent=True)
def refund(context: Context, order: str, cents: int) -> str:
    """Refund an order, in whole or in part. An order can be refunded once."""
    # A call keeps its id when it is retried after a crash, so the shop pays only once.
    context.deps.refund(context.metadata["customer"], order, cents, key=context.call_id)
    return f"Refunded {cents} cents."


model, *fallback = os.environ["SUPPORT_MODELS"].split(",")

desk = Expert(
    "desk",
    description="Answers questions about orders.",
    instructions="Help the customer with their orders. Hand anything about money to billing.",
    tools=[list_orders],
    model=model,
    fallback=fallback,
)
billing = Expert(
    "billing",
    description="Gives refunds.",
    instructions="You are billing. Look an order up before you refund it.",
    tools=[list_orders, refund],
    model=model,
    fallback=fallback,
)
team = Team("support", desk, [billing], handoff={"desk": ["billing"], "billing": ["desk"]})
