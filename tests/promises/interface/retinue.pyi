class A2A:
    def __init__(self, url, *, headers=None): ...
    async def aclose(self): ...
    kind = "a2a"
    name: object
    remote: object
    stateful: object
    steerable: object
    async def step(self, transcript, host): ...
    async def traits(self): ...

class ACP:
    def __init__(self, command, *, env=None, sandboxed=True, readable=...): ...

class App:
    def __init__(
        self,
        database,
        *,
        experts=...,
        model=None,
        deps=None,
        on_restart="interrupt",
        drive=True,
        drain_timeout=30,
        heartbeat_timeout=15,
        folder=None,
        storage=None,
        allow_addresses=...,
        limits=None,
        clock=None,
        hooks=...,
        retention=None,
        model_limits=None,
        listeners=...,
        search=None,
    ): ...
    async def __aenter__(self): ...
    async def __aexit__(self, *exception): ...
    async def aclose(self): ...
    async def create_session(
        self,
        expert,
        *,
        session_id=None,
        runtime=None,
        environment=None,
        inputs=...,
        metadata=None,
        budget=None,
        history=...,
        retention=None,
    ): ...
    credentials: object
    async def delete_session(self, session_id): ...
    files: object
    async def get_session(self, session_id): ...
    async def list_sessions(self, *, status=None, metadata=None, after=None, limit=100): ...
    async def list_tickets(self, *, after=None, limit=100): ...
    listeners: object
    memories: object
    async def open(cls, database, **options): ...
    async def open_session(
        self,
        expert,
        key,
        *,
        runtime=None,
        environment=None,
        inputs=...,
        metadata=None,
        budget=None,
        history=...,
        retention=None,
    ): ...
    async def resume_session(self, expert, session_id, *, runtime=None): ...
    async def run(self, expert, content): ...
    schedules: object
    skills: object

class AppClosed(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "app_closed"

class Ask:
    def __init__(self): ...

class BindingMismatch(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "binding_mismatch"

class Budget:
    def __init__(self, *, usd=None, tokens=None): ...
    tokens: object
    usd: object

class Citation:
    def __init__(self, url, title=""): ...
    title: object
    url: object

class CommandResult:
    def __init__(self, status, output, notes=...): ...
    notes: object
    output: object
    status: object

class Container:
    def __init__(
        self,
        image,
        *,
        network=False,
        allow_hosts=...,
        secrets=...,
        packages=...,
        memory=None,
        processes=None,
        disk=None,
    ): ...
    allow_hosts: object
    disk: object
    image: object
    memory: object
    network: object
    packages: object
    processes: object
    secrets: object

class Credential:
    archived_at: object
    created_at: object
    details: object
    expires_at: object
    id: object
    metadata: object
    name: object
    updated_at: object

class DefinitionError(InvalidInput, RetinueError, ValueError):
    def __init__(self, message, *, code=None): ...
    code = "invalid_definition"

class Document:
    def __init__(self, data, media_type, name=None): ...
    data: object
    media_type: object
    name: object

Event: object

class Expert:
    def __init__(
        self,
        id,
        *,
        model=None,
        description="",
        instructions="",
        tools=...,
        inputs=...,
        skills=...,
        model_settings=None,
        output_type=None,
        output_schema=None,
        context_window=None,
        price=None,
        runtime=None,
        hooks=...,
        fallback=...,
        advisor=None,
        grader=None,
    ): ...
    advisor: object
    context_window: object
    description = ""
    fallback: object
    grader: object
    hooks: object
    id: object
    inputs: object
    instructions = ""
    model: object
    model_settings: object
    output_schema: object
    output_type: object
    price: object
    runtime: object
    skills: object
    tools: object

class ExternalTool:
    def __init__(self, name, description, parameters): ...
    description: object
    name: object
    parameters: object

class File:
    def __init__(self, id, *, mount=None, replaces=None): ...
    id: object
    mount: object
    replaces: object

class Flow:
    def __init__(self, scheduler, context): ...
    async def ask(self, key, question, type=..., *, timeout=None): ...
    context: object
    async def first(self, *parts): ...
    async def gather(self, *parts, return_exceptions=False): ...
    def now(self): ...
    async def run(self, key, expert, task, *, thread=None): ...
    async def sleep(self, key, length): ...
    async def step(self, key, function, /, *args, **kwargs): ...

class Hook:
    def after_model(self, context, reply): ...
    def after_tool(self, context, call, result): ...
    def before_model(self, context, request): ...
    def before_tool(self, context, call): ...
    name = ""
    def on_input(self, context, content): ...
    streams: object

class Image:
    def __init__(self, data, media_type): ...
    data: object
    media_type: object

class InvalidInput(RetinueError, ValueError):
    def __init__(self, message, *, code=None): ...
    code = "invalid_input"

class Launcher:
    def __init__(self, experts, max_concurrency=4, max_depth=3): ...
    experts: object
    max_concurrency: object
    max_depth: object
    tools: object

class LimitExceeded(InvalidInput, RetinueError, ValueError):
    def __init__(self, message, *, code=None): ...
    code = "limit_exceeded"

class Limits:
    def __init__(
        self,
        *,
        prompt_bytes=33554432,
        metadata_bytes=65536,
        team_file_bytes=1048576,
        dataset_bytes=67108864,
        added_instructions_bytes=65536,
        nesting=64,
        queued_prompts=1000,
        model_calls_per_run=200,
        tool_calls_per_reply=128,
        runs_per_turn=500,
        shown_output_bytes=32768,
        model_silence=300,
        harness_silence=1800,
        model_attempts=6,
        model_outage=600,
        mcp_answer=30,
        mcp_idle=60,
        mcp_tools=1000,
        mcp_event_bytes=67108864,
        warm_sessions=256,
        file_bytes=524288000,
        skill_bytes=67108864,
        skill_entries=5000,
        memory_entry_bytes=102400,
        files_per_session=500,
        skills_per_session=500,
        memories_per_session=8,
        outputs_per_session=10000,
        workspace_text_bytes=8388608,
        command_time=600,
        checkout_time=600,
        search_time=60,
        fetch_time=60,
        driven_sessions=100,
        hook_time=30,
        operations_per_flow=100000,
        listener_time=30,
        sandbox_idle=900,
        idle_sandboxes=100,
        install_time=900,
    ): ...
    added_instructions_bytes: object
    checkout_time: object
    command_time: object
    dataset_bytes: object
    driven_sessions: object
    fetch_time: object
    file_bytes: object
    files_per_session: object
    harness_silence: object
    hook_time: object
    idle_sandboxes: object
    install_time: object
    listener_time: object
    mcp_answer: object
    mcp_event_bytes: object
    mcp_idle: object
    mcp_tools: object
    memories_per_session: object
    memory_entry_bytes: object
    metadata_bytes: object
    model_attempts: object
    model_calls_per_run: object
    model_outage: object
    model_silence: object
    nesting: object
    operations_per_flow: object
    outputs_per_session: object
    prompt_bytes: object
    queued_prompts: object
    runs_per_turn: object
    sandbox_idle: object
    search_time: object
    shown_output_bytes: object
    skill_bytes: object
    skill_entries: object
    skills_per_session: object
    team_file_bytes: object
    tool_calls_per_reply: object
    warm_sessions: object
    workspace_text_bytes: object

class Listener:
    def __init__(self, name, notify, *, types=None): ...
    name: object
    notify: object
    types: object

class ListenerInfo:
    def __init__(self, name, behind, failing, given_up): ...
    behind: object
    failing: object
    given_up: object
    name: object

class Local:
    def __init__(self, path): ...
    path: object

class MCPServer:
    def __init__(
        self,
        name,
        *,
        command=None,
        args=...,
        url=None,
        headers=...,
        env=...,
        cwd=None,
        credential=None,
        credential_env=None,
        only=None,
        without=...,
        approval=False,
        idempotent=...,
        timeout=600,
        guarded=False,
    ): ...
    approval: object
    args: object
    command: object
    credential: object
    credential_env: object
    cwd: object
    env: object
    def from_file(path, *names, approval=False): ...
    guarded: object
    headers: object
    idempotent: object
    name: object
    only: object
    timeout: object
    url: object
    without: object

class Manifest:
    environment: object
    inputs: object
    revision: object
    skills: object
    def to_json(self): ...

class Memory:
    def __init__(self, id, *, access="read_only", instructions="", mount=None, replaces=None): ...
    access = "read_only"
    id: object
    instructions = ""
    mount: object
    replaces: object

class MemoryEntry:
    author: object
    content: object
    created_at: object
    id: object
    operation: object
    path: object
    redacted_at: object
    redacted_by: object
    sha256: object
    size: object
    store_id: object
    updated_at: object
    version: object
    version_id: object

class MemoryStore:
    archived_at: object
    created_at: object
    description: object
    expires_at: object
    id: object
    metadata: object
    name: object
    updated_at: object

class Message:
    def __init__(self, role, parts, opaque=None, expert_id=None): ...
    expert_id: object
    opaque: object
    parts: object
    role: object
    text: object

class ModelLimit:
    def __init__(self, *, concurrency=None, requests_per_minute=None, tokens_per_minute=None): ...
    concurrency: object
    requests_per_minute: object
    tokens_per_minute: object

class NotFound(RetinueError, LookupError):
    def __init__(self, message, *, code=None): ...
    code = "not_found"

class Outcome:
    def __init__(self, rubric, max_iterations=3): ...
    max_iterations: object
    rubric: object

class OutputFile:
    modified_at: object
    path: object
    size: object

OutputItem: object

class Page(list):
    next_cursor: object

class Price:
    def __init__(self, *, input, output, cache_read=None, cache_write=None): ...
    cache_read: object
    cache_write: object
    input: object
    output: object

class ProviderToolUse:
    def __init__(self, step, call_id, name, text, opaque=None): ...
    call_id: object
    name: object
    opaque: object
    step: object
    text: object

class Refused(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "refused"

class Reject:
    def __init__(self, reason=""): ...
    reason = ""

class Rejected(RetinueError):
    def __init__(self, message, *, code=None, hook=""): ...
    code = "rejected"
    hook: object

class Repository:
    def __init__(
        self, url, *, ref=None, credential=None, mount=None, replaces=None, untrusted=False
    ): ...
    credential: object
    mount: object
    ref: object
    replaces: object
    untrusted: object
    url: object

class RequestConflict(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "request_conflict"

class RetinueError:
    def __init__(self, message, *, code=None): ...
    code = "error"

class Retry:
    def __init__(self, reason): ...
    reason: object

class RunFailed(RetinueError):
    def __init__(self, message, *, code=None, key=""): ...
    code = "run_failed"
    key: object

class RunNode:
    children: object
    error: object
    expert_id: object
    id: object
    lane_id: object
    owner_thread_id: object
    status: object
    thread_id: object
    usage: object

class Sandbox:
    def __init__(
        self,
        *,
        network=False,
        allow_hosts=...,
        secrets=...,
        packages=...,
        memory=None,
        processes=None,
        disk=None,
    ): ...
    allow_hosts: object
    disk: object
    memory: object
    network: object
    packages: object
    processes: object
    secrets: object

class Schedule:
    def __init__(
        self, name, expert_id, prompt, cron, timezone, at, session_id, overlap, paused, next_at
    ): ...
    at: object
    cron: object
    expert_id: object
    name: object
    next_at: object
    overlap: object
    paused: object
    prompt: object
    session_id: object
    timezone: object

class ScheduleRun:
    def __init__(self, due_at, outcome, session_id, turn_id, error): ...
    due_at: object
    error: object
    outcome: object
    session_id: object
    turn_id: object

class Scope:
    def all(): ...
    def expert(id): ...
    id: object
    kind: object
    def root(): ...
    def run(id): ...
    def thread(id): ...

class Secret:
    def __init__(self, name, credential, *, hosts, headers=True, body=True): ...
    body: object
    credential: object
    headers: object
    hosts: object
    name: object

class SentRequest:
    began_at: object
    ended_at: object
    expert_id: object
    fault: object
    instructions: object
    messages: object
    model: object
    note: object
    reply: object
    run_id: object
    settings: object
    thread_id: object
    tools: object
    usage: object

class Session:
    async def approve(self, id, *, by=None, arguments=None): ...
    async def attach(self, input): ...
    async def branch(self, *, after_turn=None, workspace=False): ...
    async def close(self): ...
    async def deny(self, id, reason="", *, by=None): ...
    async def detach(self, mount): ...
    expert_id: object
    async def get_budget(self): ...
    async def get_message_history(self, scope=None): ...
    async def get_speaker(self): ...
    async def get_status(self): ...
    async def get_turn(self, turn_id): ...
    async def get_usage(self): ...
    id: object
    async def list_events(self, *, after=None, limit=None): ...
    async def list_outputs(self): ...
    async def list_tickets(self): ...
    async def list_turns(self): ...
    manifest: object
    metadata: object
    async def prompt(
        self, content, *, request_id=None, context=None, on_busy="queue", outcome=None
    ): ...
    async def read_output(self, path): ...
    async def rewind(self, *, before): ...
    async def save_outputs(self, folder): ...
    async def set_budget(self, budget): ...
    async def submit_result(self, id, content, *, is_error=False, by=None): ...
    def subscribe_events(self, *, after=None): ...
    title: object
    async def update(self, *, metadata=None, title=None): ...
    workspace: object

class SessionClosed(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "session_closed"

class SessionExists(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "session_exists"

class SessionInfo:
    branched_from: object
    created_at: object
    expert_id: object
    id: object
    metadata: object
    status: object
    title: object
    updated_at: object
    usage: object

class SessionNotFound(NotFound, RetinueError, LookupError):
    def __init__(self, message, *, code=None): ...
    code = "session_not_found"

class SessionStatus(str):
    waiting_for: object
    waiting_until: object

class SessionWorkspace:
    def __init__(self, tenancy, session_id): ...
    async def read(self, path): ...
    async def run(self, command, *, timeout=None): ...
    async def write(self, path, content): ...

class Skill:
    def __init__(self, id, *, version=None): ...
    id: object
    version: object

class SkillVersion:
    archived_at: object
    created_at: object
    description: object
    expires_at: object
    id: object
    name: object
    number: object
    sha256: object
    updated_at: object

class Status(str):
    AWAITING = "awaiting"
    CANCELLED = "cancelled"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    JOINING = "joining"
    QUEUED = "queued"
    READY = "ready"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    ended: object

class StepFailed(RetinueError):
    def __init__(self, message, *, code=None, key=""): ...
    code = "step_failed"
    key: object

class StepIndeterminate(StepFailed, RetinueError):
    def __init__(self, message, *, code=None, key=""): ...
    code = "step_indeterminate"
    key: object

class StorageError(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "storage_unavailable"

class StoredFile:
    archived_at: object
    created_at: object
    expires_at: object
    id: object
    media_type: object
    name: object
    sha256: object
    size: object
    updated_at: object

class StoredSkill:
    archived_at: object
    created_at: object
    description: object
    display_name: object
    expires_at: object
    id: object
    name: object
    supplied_as: object
    updated_at: object
    version: object
    version_id: object

class Team:
    def __init__(
        self,
        id,
        coordinator,
        members,
        spawn=...,
        interact=...,
        max_concurrency=4,
        max_depth=3,
        *,
        description="",
        handoff=...,
    ): ...
    coordinator: object
    description = ""
    handoff: object
    id: object
    interact: object
    max_concurrency: object
    max_depth: object
    members: object
    spawn: object

class Text:
    def __init__(self, text, opaque=None, citations=...): ...
    citations: object
    opaque: object
    text: object

class Thinking:
    def __init__(self, text, opaque=None): ...
    opaque: object
    text: object

class ThreadHistory:
    expert_id: object
    messages: object
    thread_id: object

class Ticket:
    arguments: object
    deadline: object
    expert_id: object
    id: object
    kind: object
    run_id: object
    session_id: object
    thread_id: object
    tool: object

class TicketError(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "ticket_error"

class ToolCall:
    def __init__(self, id, name, arguments_json, opaque=None, observed=False): ...
    arguments: object
    arguments_json: object
    id: object
    name: object
    observed: object
    opaque: object

class ToolContext:
    call_id: object
    deps: object
    expert_id = ""
    metadata: object
    def progress(self, text): ...
    request_id = ""
    run_id: object
    session_id: object
    thread_id: object
    turn: object
    turn_id = ""

class ToolResult:
    def __init__(self, call_id, name, content, outcome="ok", shown=None, note=None): ...
    call_id: object
    content: object
    is_error: object
    name: object
    note: object
    outcome: object
    shown: object
    text: object

class Turn:
    async def get_run_tree(self): ...
    async def get_status(self): ...
    async def get_usage(self): ...
    id: object
    async def interrupt(self): ...
    async def list_evaluations(self): ...
    async def list_requests(self): ...
    request_id: object
    async def result(self, *, timeout=None): ...
    async def retry(self, *, request_id=None): ...
    session_id: object
    async def settled(self, *, timeout=None): ...
    async def steer(self, instruction, *, delivery): ...
    def subscribe_output(self, scope=None): ...
    async def usage(self): ...

class TurnFailed(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "turn_failed"

class TurnInterrupted(RetinueError):
    def __init__(self, message, *, code=None): ...
    code = "interrupted"

class TurnNotFound(NotFound, RetinueError, LookupError):
    def __init__(self, message, *, code=None): ...
    code = "turn_not_found"

class Undelivered:
    def __init__(self, session_id, cursor, error): ...
    cursor: object
    error: object
    session_id: object

class Usage:
    def __init__(
        self,
        input_tokens=0,
        output_tokens=0,
        cache_read_tokens=0,
        cache_write_tokens=0,
        requests=0,
        cost=...,
        partial=False,
        estimated=False,
    ): ...
    cache_read_tokens: object
    cache_write_tokens: object
    cost: object
    estimated: object
    input_tokens: object
    output_tokens: object
    partial: object
    requests: object
    total_tokens: object

class Webhook:
    def __init__(self, name, url, *, secret, types=None, content=False): ...
    content: object
    key: object
    name: object
    secret: object
    types: object
    url: object

def flow(function=None, /, **options): ...
def tool(function=None, /, **policy): ...
def workspace_tools(
    *names, without=..., approval=..., persistent=False, allowed_domains=None, blocked_domains=...
): ...

class Files:
    async def add(self, source, *, name=None, media_type=None, exist_ok=False): ...
    async def delete(self, id): ...
    async def get(self, id): ...
    async def list(self, *, after=None, limit=100): ...
    async def save(self, id, path): ...

class Skills:
    async def add(self, source, *, if_changed=False): ...
    async def delete(self, id): ...
    async def get(self, id): ...
    async def list(self, *, after=None, limit=100): ...
    async def list_versions(self, id, *, after=None, limit=100): ...

class Memories:
    async def create(self, name, *, description="", metadata=None, exist_ok=False): ...
    async def delete(self, id): ...
    async def delete_entry(self, id, path, *, version): ...
    async def get(self, id): ...
    async def list(self, *, after=None, limit=100): ...
    async def list_entries(self, id, *, after=None, limit=100): ...
    async def list_versions(self, id, *, after=None, limit=100): ...
    async def read(self, id, path): ...
    async def write(self, id, path, content, *, version=None): ...

class Credentials:
    async def add(self, name, secret, *, exist_ok=False): ...
    async def delete(self, id): ...
    async def get(self, id): ...
    async def list(self, *, after=None, limit=100): ...
    async def reencrypt(self): ...
    async def revoke(self, id): ...
    async def rotate(self, id, secret): ...

class MessageItem:
    channel = "message"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ThoughtItem:
    channel = "thought"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ToolItem:
    channel = "tool"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ProgressItem:
    call_id: object
    channel = "progress"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class RunItem:
    channel = "run"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class TicketItem:
    channel = "ticket"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ResetItem:
    channel = "reset"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ThreadOpened:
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

class ExpertDefined:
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

class InstructionsAdded:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    text: object
    thread_id: object
    turn_id: object
    type: object

class ThreadArchived:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class MessageInherited:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    message: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class RunQueued:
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

class TurnBriefed:
    at: object
    brief: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class OutcomeDefined:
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

class EvaluationBegan:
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

class Evaluated:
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

class RunStarted:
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

class RunMoved:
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
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class RunRecovered:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class RunTraced:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    trace: object
    turn_id: object
    type: object

class RunEnded:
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

class ModelReplied:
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

class ReplyRejected:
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

class ModelFailed:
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

class RequestCut:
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

class SummaryDrafted:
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

class Summarised:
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

class StepOpened:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class FlowAdvanced:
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

class ContentWithheld:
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

class NoteAdded:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    text: object
    thread_id: object
    turn_id: object
    type: object

class AnswerRejected:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    text: object
    thread_id: object
    turn_id: object
    type: object

class CallStarted:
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

class CallIsolated:
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class AdvisorConsulted:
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

class ResultHeld:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    result: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class CallFinished:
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

class CallDetached:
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

class ResultDelivered:
    at: object
    call_id: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class HandedOff:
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

class Rewound:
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

class HookRuled:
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
    at: object
    commit_cursor: object
    cursor: object
    hooks: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class TicketOpened:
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

class TicketClosed:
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

class SteerAccepted:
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
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    steer: object
    thread_id: object
    turn_id: object
    type: object

class JoinOpened:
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

class JoinClosed:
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

class BudgetSet:
    at: object
    budget: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class AsyncToolsEnabled:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class UsageMetered:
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

class SessionUpdated:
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

class ManifestRevised:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    revision: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class WorkspaceSaved:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    snapshot: object
    thread_id: object
    turn_id: object
    type: object

class RepositoryCheckedOut:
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

class SandboxStarted:
    at: object
    commit_cursor: object
    cursor: object
    id: object
    run_id: object
    sandbox_id: object
    thread_id: object
    turn_id: object
    type: object

class HostRefused:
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

class AttachmentMoved:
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

class SessionRedefined:
    at: object
    commit_cursor: object
    cursor: object
    definition_json: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object

class SessionEnded:
    at: object
    commit_cursor: object
    cursor: object
    deleting: object
    id: object
    run_id: object
    thread_id: object
    turn_id: object
    type: object
