class MessageItem:
    def __init__(self, value=None, *, expert_id, thread_id, run_id, delta=None): ...
    channel = "message"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

OutputItem: object

class ProgressItem:
    def __init__(self, call_id, value=None, *, expert_id, thread_id, run_id, delta=None): ...
    call_id: object
    channel = "progress"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ResetItem:
    def __init__(self, value, *, expert_id, thread_id, run_id, delta=None): ...
    channel = "reset"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class RunItem:
    def __init__(self, value, *, expert_id, thread_id, run_id, delta=None): ...
    channel = "run"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ThoughtItem:
    def __init__(self, value=None, *, expert_id, thread_id, run_id, delta=None): ...
    channel = "thought"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class TicketItem:
    def __init__(self, value, *, expert_id, thread_id, run_id, delta=None): ...
    channel = "ticket"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object

class ToolItem:
    def __init__(self, value, *, expert_id, thread_id, run_id, delta=None): ...
    channel = "tool"
    delta: object
    expert_id: object
    run_id: object
    thread_id: object
    value: object
