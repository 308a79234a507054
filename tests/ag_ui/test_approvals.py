"""Approvals as interrupts, and members as subagents."""

import threading
from datetime import UTC, datetime

from tests.ag_ui.front_end import COLOUR, events_of, post, result, user, verdict
from tests.support.provider import Call, Status, Stream

BOOK = Call("book", {"city": "Oslo"})
SPAWN = Call("spawn_expert", {"expertId": "clerk", "task": "Book Oslo"})


def office(*clerk):
    """The manager delegates once, and answers when it has heard back."""
    clerk = iter(clerk)

    def answer(request):
        if "Delegate." not in request.instructions:
            return next(clerk)
        return SPAWN if len(request.items) == 1 else "Waiting." if request.results else "All done."

    return answer


def test_an_approved_call_runs_in_the_next_run(model, page):
    model.script(BOOK, "Booked.")
    [interrupt] = page.run("Book Oslo").outcome["interrupts"]
    id = page.messages[-1]["toolCalls"][0]["id"]
    assert (interrupt["reason"], interrupt["toolCallId"]) == ("tool_call", id)
    assert interrupt["metadata"] == {"tool": "book", "arguments": {"city": "Oslo"}}
    assert interrupt["responseSchema"]["required"] == ["approved"]
    assert datetime.fromisoformat(interrupt["expiresAt"]) > datetime.now(UTC)

    run = page.run(resume=[verdict(interrupt["id"], approved=True)])
    assert not run.of("TOOL_CALL_START")
    assert page.shown[2:] == [("tool", "Booked in Oslo."), ("assistant", "Booked.")]


def test_denied_and_cancelled_calls_do_not_run(model, page):
    model.script([BOOK, BOOK], "Very well.")
    first, second = (each["id"] for each in page.run("Book twice").outcome["interrupts"])
    denial = verdict(first, approved=False, reason="Too dear")
    page.run(resume=[denial, {"interruptId": second, "status": "cancelled"}])
    assert model.requests[1].results == [
        "The call was denied, and did not run. Reason: Too dear",
        "The call was denied, and did not run. Reason: The user dismissed it.",
    ]


def test_a_front_end_call_beside_an_approval_is_pending_after_it(model, page):
    model.script([BOOK, Call("set_colour", {"colour": "red"})], "Both.")
    [interrupt] = page.run("Go", tools=[COLOUR]).outcome["interrupts"]
    run = page.run(resume=[verdict(interrupt["id"], approved=True)], tools=[COLOUR])
    [id] = run.outcome["pendingToolCallIds"]
    assert page.run(result(id, "Red."), tools=[COLOUR]).text == "Both."


def test_an_expired_interrupt_can_be_cancelled_but_not_approved(model, http):
    expired = threading.Event()
    model.script(Call("hurry"), lambda request: expired.set() or "Too late.")
    first = user("Go")
    run = events_of(post(http, first))
    [id] = [event["toolCallId"] for event in run.of("TOOL_CALL_START")]
    assert expired.wait(60)
    assert (
        events_of(post(http, first, resume=[verdict(id, approved=True)])).code == "ticket_expired"
    )
    cancelled = post(http, first, resume=[{"interruptId": id, "status": "cancelled"}])
    assert events_of(cancelled).outcome == {"type": "success"}


def test_a_resume_that_breaks_the_protocols_rules_is_a_run_error(model, http):
    model.script([BOOK, BOOK], "Booked.")
    first = user("Book twice")
    one, two = (each["id"] for each in events_of(post(http, first)).outcome["interrupts"])
    both = [yes := verdict(one, approved=True), verdict(two, approved=True)]
    for more, resume, code, named in [
        ([user("Hello?")], [], "interrupts_pending", one),
        ([], [yes], "interrupts_pending", two),
        ([], [*both, verdict("call_0", approved=True)], "ticket_not_found", "call_0"),
        ([], [yes, verdict(two, approved="yes")], "invalid_resume", "payload.approved"),
        ([], [yes, verdict(two, approved=True, editedArgs={})], "invalid_resume", "editedArgs"),
        ([result(two, "Booked")], [yes], "ticket_wrong_kind", two),
    ]:
        run = events_of(post(http, first, *more, resume=resume))
        assert run.code == code and named in run[-1]["message"]
    run = events_of(post(http, first, resume=both))
    assert len(run.of("TOOL_CALL_RESULT")) == 2
    changed = post(http, first, resume=[verdict(one, approved=False)])
    assert events_of(changed).code == "ticket_answered"


def test_a_member_is_a_subagent_that_suspends_for_approval(model, new_page):
    model.script(office(BOOK, "It is booked."))
    page = new_page("office")
    asked = page.run("Go", tools=[COLOUR])
    [started], [suspended] = asked.of("SUBAGENT_STARTED"), asked.of("SUBAGENT_FINISHED")
    [interrupt], member = asked.outcome["interrupts"], started["subagentRunId"]
    assert (started["name"], started["description"]) == ("clerk", "Book Oslo")
    assert started["parentToolCallId"] == asked.of("TOOL_CALL_START")[0]["toolCallId"]
    assert suspended["outcome"] == {"type": "suspended", "interruptIds": [interrupt["id"]]}
    assert interrupt["subagentRunId"] == member

    assert page.reloaded().run().outcome == asked.outcome
    resumed = page.run(resume=[verdict(interrupt["id"], approved=True)], tools=[COLOUR])
    assert resumed.of("SUBAGENT_STARTED") == [started]
    assert resumed.of("SUBAGENT_FINISHED") == [
        {"type": "SUBAGENT_FINISHED", "subagentRunId": member}
    ]
    own = [m.get("content") for m in page.messages if m.get("subagentRunId") == member]
    assert own == [None, "Booked in Oslo.", "It is booked."]
    assert page.shown[-1] == ("assistant", "All done.")
    offered = {("set_colour" in r.tools, "Delegate." in r.instructions) for r in model.requests}
    assert offered == {(True, True), (False, False)}
    (again := page.reloaded()).run()
    # Replies that were written side by side streamed in one order, and committed in another.
    assert {m["id"]: m for m in again.messages} == {m["id"]: m for m in page.messages}


def test_a_member_that_fails_does_not_fail_the_run(model, new_page):
    model.script(office(Status(400, "No such model.")))
    run = new_page("office").run("Go")
    assert "No such model." in run.of("SUBAGENT_ERROR")[0]["message"]
    assert run.outcome == {"type": "success"}


def test_one_members_retry_leaves_what_another_is_writing(model, new_page):
    slow_shown = threading.Event()
    answer = office(Stream("Slow", end="stall"), Stream("Wrong", end="cut"), "Right.")

    def script(request):
        reply = answer(request)
        if isinstance(reply, Stream) and reply.end == "cut":
            slow_shown.wait(60)
        return [SPAWN, SPAWN] if reply is SPAWN else reply

    def pace(event):
        if event.get("delta") == "Slow":
            slow_shown.set()
        elif event.get("delta") == "Right.":
            model.release()

    model.script(script)
    page = new_page("office")
    page.run("Go", on_event=pace)
    assert sorted(m["content"] for m in page.messages if "subagentRunId" in m) == ["Right.", "Slow"]
