"""The operator's file of the server that these tests start."""

from retinue import Ask, Expert, Hook, Reject, Team, ToolContext


class House(Hook):
    def on_input(self, context, content):
        return Reject("No abuse.") if "idiot" in content.text else content.text.replace("77", "##")

    def after_model(self, context, reply):
        return reply.replace(text=reply.text.replace("77", "##"))

    def before_tool(self, context, call):
        return Ask() if call.name == "refund" else None


def refund(context: ToolContext, cents: int) -> str:
    return f"Refunded {cents} to {context.turn.get('card')}."


house = House()
billing = Expert("billing", tools=[refund], hooks=[house])
support = Team("support", Expert("desk", hooks=[house]), [billing], handoff={"desk": ["billing"]})
