class AdvisorConsulted:
    def __init__(
        self,
        call_id,
        advisor_id,
        hooked=False,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    advisor_id: object
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    hooked: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class AnswerRejected:
    def __init__(
        self, text, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    text: object
    thread_id: object
    turn_id: object
    type: object

class AsyncToolsEnabled:
    def __init__(
        self, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class AttachmentMoved:
    def __init__(
        self,
        server,
        state,
        error=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    error: object
    id: object
    run_id: object
    server: object
    state: object
    thread_id: object
    turn_id: object
    type: object

class Brief:
    def __init__(self, tools=..., instructions=""): ...
    instructions: object
    tools: object

class BudgetSet:
    def __init__(
        self, budget, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    budget: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class CallDetached:
    def __init__(
        self,
        call_id,
        tool,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    tool: object
    turn_id: object
    type: object

class CallFinished:
    def __init__(
        self,
        result,
        read_at=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    read_at: object
    result: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class CallIsolated:
    def __init__(
        self, call_id, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class CallStarted:
    def __init__(
        self,
        call_id,
        idempotent=False,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    id: object
    idempotent: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class ClientTool:
    def __init__(self, name, description, parameters_json): ...
    description: object
    name: object
    parameters_json: object

class ContentWithheld:
    def __init__(
        self,
        messages=...,
        attachments=...,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    attachments: object
    commit_cursor: object
    cursor: object
    id: object
    messages: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class Evaluated:
    def __init__(
        self,
        iteration,
        result,
        explanation,
        usage=...,
        grader_id=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    explanation: object
    grader_id: object
    id: object
    iteration: object
    result: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class EvaluationBegan:
    def __init__(
        self,
        iteration,
        grader_id,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    grader_id: object
    id: object
    iteration: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

Event: object

class ExpertDefined:
    def __init__(
        self,
        model,
        tools,
        digest,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    digest: object
    id: object
    model: object
    run_id: object
    thread_id: object
    tools: object
    turn_id: object
    type: object

class Failure:
    def __init__(self, code, message): ...
    code: object
    message: object

class FlowAdvanced:
    def __init__(
        self,
        read,
        operations=...,
        slots=None,
        more=False,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    calls: object
    commit_cursor: object
    cursor: object
    id: object
    more: object
    operations: object
    read: object
    run_id: object
    slots: object
    thread_id: object
    turn_id: object
    type: object

class HandedOff:
    def __init__(
        self,
        to,
        reason="",
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    reason: object
    run_id: object
    thread_id: object
    to: object
    turn_id: object
    type: object

class HookRuled:
    def __init__(
        self,
        hook,
        point,
        verdict,
        reason="",
        call_id=None,
        arguments_json=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    arguments_json: object
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    hook: object
    id: object
    point: object
    reason: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
    verdict: object

class HooksRequired:
    def __init__(
        self, hooks, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    hooks: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class HostRefused:
    def __init__(
        self,
        host,
        reason,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    host: object
    id: object
    reason: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class InstructionsAdded:
    def __init__(
        self, text, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    text: object
    thread_id: object
    turn_id: object
    type: object

class JoinClosed:
    def __init__(
        self,
        call_id,
        told,
        timed_out=False,
        clipped=...,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    call_id: object
    clipped: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    timed_out: object
    told: object
    turn_id: object
    type: object

class JoinOpened:
    def __init__(
        self,
        call_id,
        run_ids,
        when,
        timeout,
        hooked=False,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    hooked: object
    id: object
    run_id: object
    run_ids: object
    thread_id: object
    timeout: object
    turn_id: object
    type: object
    when: object

class JoinTimed:
    def __init__(
        self,
        call_id,
        deadline,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    deadline: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class ManifestRevised:
    def __init__(
        self, revision, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    revision: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class MessageInherited:
    def __init__(
        self, message, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    message: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class ModelFailed:
    def __init__(
        self,
        error,
        usage,
        retry_at=None,
        model=None,
        paused_until=None,
        falls_back=False,
        request=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    error: object
    falls_back: object
    id: object
    model: object
    paused_until: object
    request: object
    retry_at: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class ModelReplied:
    def __init__(
        self,
        parts,
        usage,
        model,
        opaque=None,
        output=None,
        interim=False,
        expert_id=None,
        request=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    calls: object
    commit_cursor: object
    cursor: object
    expert_id: object
    id: object
    interim: object
    message: object
    model: object
    opaque: object
    output: object
    parts: object
    request: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class NoteAdded:
    def __init__(
        self, text, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    text: object
    thread_id: object
    turn_id: object
    type: object

class OutcomeDefined:
    def __init__(
        self,
        rubric,
        max_iterations,
        task=...,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    max_iterations: object
    rubric: object
    run_id: object
    task: object
    thread_id: object
    turn_id: object
    type: object

class ReplyRejected:
    def __init__(
        self,
        usage,
        model,
        opaque=None,
        expert_id=None,
        request=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    expert_id: object
    id: object
    message: object
    model: object
    opaque: object
    request: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class RepositoryCheckedOut:
    def __init__(
        self,
        mount,
        commit,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit: object
    commit_cursor: object
    cursor: object
    id: object
    mount: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class RequestCut:
    def __init__(
        self,
        usage,
        request=None,
        shown="",
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    request: object
    run_id: object
    shown: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class RequestSpec:
    def __init__(
        self,
        model,
        instructions="",
        tools="",
        settings="",
        note="",
        left_out=None,
        summary=None,
        texts=...,
    ): ...
    instructions: object
    left_out: object
    model: object
    note: object
    settings: object
    summary: object
    texts: object
    tools: object

class ResultDelivered:
    def __init__(
        self, call_id, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class ResultHeld:
    def __init__(
        self, result, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    result: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class Rewound:
    def __init__(
        self,
        before,
        since,
        speaker,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    before: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    since: object
    speaker: object
    thread_id: object
    turn_id: object
    type: object

class RunEnded:
    def __init__(
        self,
        status,
        error=None,
        by=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    by: object
    commit_cursor: object
    cursor: object
    error: object
    id: object
    run_id: object
    status: object
    thread_id: object
    turn_id: object
    type: object

class RunMoved:
    def __init__(
        self, status, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    status: object
    thread_id: object
    turn_id: object
    type: object

class RunParked:
    def __init__(
        self,
        waiting_for,
        until,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
    until: object
    waiting_for: object

class RunPaused:
    def __init__(
        self, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class RunQueued:
    def __init__(
        self,
        expert_id,
        content,
        request_id=None,
        parent_id=None,
        slots=None,
        levels=None,
        trace=None,
        call_id=None,
        context=...,
        retry_of=None,
        checksum=None,
        flow=False,
        metered=False,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    call_id: object
    checksum: object
    commit_cursor: object
    content: object
    context: object
    cursor: object
    expert_id: object
    flow: object
    id: object
    levels: object
    metered: object
    parent_id: object
    request_id: object
    retry_of: object
    run_id: object
    slots: object
    thread_id: object
    trace: object
    turn_id: object
    type: object

class RunRecovered:
    def __init__(
        self, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class RunStarted:
    def __init__(
        self,
        revision=0,
        speaker=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    revision: object
    run_id: object
    speaker: object
    thread_id: object
    turn_id: object
    type: object

class RunTraced:
    def __init__(
        self, trace, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    trace: object
    turn_id: object
    type: object

class SandboxStarted:
    def __init__(
        self, sandbox_id, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    sandbox_id: object
    thread_id: object
    turn_id: object
    type: object

class SessionEnded:
    def __init__(
        self,
        deleting=False,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    deleting: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class SessionRedefined:
    def __init__(
        self,
        definition_json,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    definition_json: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class SessionUpdated:
    def __init__(
        self,
        title,
        metadata,
        unchanged=...,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    metadata: object
    run_id: object
    thread_id: object
    title: object
    turn_id: object
    type: object
    unchanged: object

class SteerAccepted:
    def __init__(
        self,
        instruction,
        delivery,
        by=None,
        attachments=...,
        request_id=None,
        checksum=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    attachments: object
    by: object
    checksum: object
    commit_cursor: object
    content: object
    cursor: object
    delivery: object
    id: object
    instruction: object
    request_id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class SteerDelivered:
    def __init__(
        self, steer, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    steer: object
    thread_id: object
    turn_id: object
    type: object

class SteerUndelivered:
    def __init__(
        self, steer, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    steer: object
    thread_id: object
    turn_id: object
    type: object

class StepOpened:
    def __init__(
        self, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class Summarised:
    def __init__(
        self,
        text,
        covers,
        since,
        usage,
        request=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    covers: object
    cursor: object
    id: object
    request: object
    run_id: object
    since: object
    text: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class SummaryDrafted:
    def __init__(
        self,
        text,
        covers,
        offset,
        usage,
        request=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    covers: object
    cursor: object
    id: object
    offset: object
    request: object
    run_id: object
    text: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class Thread:
    def __init__(
        self, id, expert_id, runtime, steerable, owners=..., stateful=False, purpose=None
    ): ...
    expert_id: object
    id: object
    owners: object
    purpose: object
    runtime: object
    stateful: object
    steerable: object

class ThreadArchived:
    def __init__(
        self, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class ThreadOpened:
    def __init__(
        self,
        thread,
        restored=False,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    restored: object
    run_id: object
    thread: object
    thread_id: object
    turn_id: object
    type: object

class TicketClosed:
    def __init__(
        self,
        ticket_id,
        outcome,
        by=None,
        reason=None,
        digest=None,
        arguments=None,
        original=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    arguments: object
    at: object
    by: object
    commit_cursor: object
    cursor: object
    digest: object
    id: object
    original: object
    outcome: object
    reason: object
    run_id: object
    thread_id: object
    ticket_id: object
    turn_id: object
    type: object

class TicketOpened:
    def __init__(
        self,
        ticket,
        idempotent=False,
        hooks=...,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    hooks: object
    id: object
    idempotent: object
    run_id: object
    thread_id: object
    ticket: object
    turn_id: object
    type: object

class TurnBriefed:
    def __init__(
        self, brief, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    brief: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class UsageMetered:
    def __init__(
        self,
        usage,
        active_seconds,
        budget=None,
        *,
        cursor=0,
        commit_cursor=0,
        at=0.0,
        turn_id="",
        thread_id="",
        run_id="",
    ): ...
    active_seconds: object
    at: object
    budget: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
    usage: object

class WorkspaceSaved:
    def __init__(
        self, snapshot, *, cursor=0, commit_cursor=0, at=0.0, turn_id="", thread_id="", run_id=""
    ): ...
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    snapshot: object
    thread_id: object
    turn_id: object
    type: object
