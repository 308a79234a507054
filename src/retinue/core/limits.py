"""Every limit, by name."""

from enum import IntEnum

from msgspec import Struct

from retinue.core.errors import InvalidInput


class Default(IntEnum):
    """Numbers that can be told from the same ones given on purpose."""

    MODEL_ATTEMPTS = 6

    __repr__ = int.__repr__


class Limits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Pass `App(limits=Limits(...))` to change any of these. Times are in seconds."""

    prompt_bytes: int = 32 * 2**20
    metadata_bytes: int = 64 * 2**10
    team_file_bytes: int = 2**20
    dataset_bytes: int = 64 * 2**20
    added_instructions_bytes: int = 64 * 2**10
    nesting: int = 64
    queued_prompts: int = 1000
    model_calls_per_run: int = 200
    tool_calls_per_reply: int = 128
    runs_per_turn: int = 500
    shown_output_bytes: int = 32 * 2**10
    model_silence: float = 300
    harness_silence: float = 1800
    model_attempts: int = Default.MODEL_ATTEMPTS
    model_outage: float = 600
    mcp_answer: float = 30
    mcp_idle: float = 60
    mcp_tools: int = 1000
    mcp_event_bytes: int = 64 * 2**20
    warm_sessions: int = 256
    file_bytes: int = 500 * 2**20
    skill_bytes: int = 64 * 2**20
    skill_entries: int = 5000
    memory_entry_bytes: int = 100 * 2**10
    files_per_session: int = 500
    skills_per_session: int = 500
    memories_per_session: int = 8
    outputs_per_session: int = 10_000
    workspace_text_bytes: int = 8 * 2**20
    command_time: float = 600
    checkout_time: float = 600
    search_time: float = 60
    fetch_time: float = 60
    driven_sessions: int = 100
    hook_time: float = 30
    operations_per_flow: int = 100_000
    listener_time: float = 30
    sandbox_idle: float = 900
    idle_sandboxes: int = 100
    install_time: float = 900

    def __post_init__(self) -> None:
        for name, kind in Limits.__annotations__.items():
            value = getattr(self, name)
            if type(value) not in (int, Default, kind) or not value > 0:
                number = "whole number" if kind is int else "number"
                raise InvalidInput(f"Limits.{name} must be a positive {number}, not {value!r}.")
