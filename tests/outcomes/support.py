import json

from retinue import Expert
from retinue.testing import ScriptedModel


def grade(result, explanation="Because."):
    return json.dumps({"explanation": explanation, "result": result})


def is_grading(request):
    return "<answer>" in request.messages[0].text


def drafting(request):
    """Draft 1, and the next for each verdict that it has read."""
    return f"Draft {1 + sum('falls short' in message.text for message in request.messages)}"


def wanting(draft):
    """A grader's script."""

    def verdict(request):
        if f"<answer>\nDraft {draft}" in request.messages[0].text:
            return grade("satisfied", "All there.")
        return grade("needs_revision", "It needs a {title}.")

    return verdict


def writer(grading, **options):
    """One model writes and grades, as it does by default."""
    script = lambda request: grading(request) if is_grading(request) else drafting(request)  # noqa: E731
    return Expert("writer", model=ScriptedModel(script, record=True), **options)


async def verdicts(turn):
    return [(each.iteration, each.result) for each in await turn.list_evaluations()]
