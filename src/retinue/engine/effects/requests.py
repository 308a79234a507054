"""A step's request: what it holds, as hooks have left it, and the log's record of that."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.catalog.redaction import mask_settings
from retinue.core.commands import Attempt, Rulings
from retinue.core.content import storable
from retinue.core.context.summaries import SummaryStep
from retinue.core.context.transcript import Transcript
from retinue.core.facts import ContentWithheld, RequestSpec
from retinue.core.rules import fallback
from retinue.core.state import Run
from retinue.definitions.hooks import ModelRequest
from retinue.engine.driver import Driver
from retinue.engine.experts.loaded import LoadedExpert
from retinue.engine.experts.models import LoadedModel, by_label
from retinue.engine.hooks.requests import before_model
from retinue.tools.bound import RunContext
from retinue.tools.toolbox import Toolbox
from retinue.tools.user_code import call_user


class Choice(Struct, frozen=True):
    """The model to ask, of those that may be."""

    label: str
    model: LoadedModel
    labels: tuple[str, ...]

    @staticmethod
    def among(models: Sequence[LoadedModel], driver: Driver, run: Run) -> "Choice":
        if len(models) == 1:
            return Choice(models[0].runtime.name, models[0], ())
        labelled = by_label(models)
        limited = [k for k, v in labelled.items() if driver.limiter.is_paused(v.runtime.name)]
        state, now = driver.session.state, driver.session.clock.now()
        label = fallback.choose(state, run, list(labelled), now, limited)
        return Choice(label, labelled[label], tuple(labelled))


class StepRequest(Struct, frozen=True):
    instructions: str
    toolbox: Toolbox
    models: Sequence[LoadedModel]
    note: str = ""
    rulings: Rulings = ()

    def attempt(
        self,
        choice: Choice,
        thread: Transcript,
        left_out: ContentWithheld | None,
        summary: SummaryStep | None,
    ) -> Attempt:
        """With a spec only if the thread's last request had another."""
        own = ("", "") if summary else (self.instructions, self.toolbox.as_json)
        texts = (*own, _settings_json(choice.model.settings))
        instructions, tools, settings = digests = tuple(map(_digest, texts))
        spec = RequestSpec(
            choice.label,
            instructions,
            tools,
            settings,
            note="" if summary else self.note,
            left_out=(left_out.messages, left_out.attachments) if left_out else None,
            summary=(summary.covers, summary.window) if summary else None,
        )
        if spec == thread.request:
            return Attempt(choice.label, choice.labels, None, self.rulings)
        spec = replace(spec, texts={k: v for k, v in zip(digests, texts, strict=True) if v})
        return Attempt(choice.label, choice.labels, spec, self.rulings)


async def instructions_of(expert: LoadedExpert, context: RunContext, more: list[str]) -> str:
    own = expert.expert.instructions
    if callable(own):
        own = await call_user(own, context.public)
    if not isinstance(own, str):
        raise TypeError(f"it returned {type(own).__name__}, not text")
    structure = expert.structure.instructions if expert.structure else ""
    return storable("\n\n".join(filter(None, [own, *more, structure])))


async def request_of(
    expert: LoadedExpert,
    instructions: str,
    toolbox: Toolbox,
    transcript: Transcript,
    context: RunContext,
) -> StepRequest:
    if "before_model" not in expert.hooks.at:
        return StepRequest(instructions, toolbox, expert.models)
    own = ModelRequest(
        instructions=instructions,
        tools=toolbox.specs,
        model=expert.model,
        model_settings=expert.settings,
        messages=tuple(transcript.messages),
    )
    new, rulings = await before_model(expert.hooks, context.public, own)
    models = expert.models
    if (new.model, new.model_settings) != (own.model, own.model_settings):
        models = expert.models_for(new.model, new.model_settings)
    toolbox = toolbox if new.tools == own.tools else toolbox.only(new.tools)
    return StepRequest(new.instructions, toolbox, models, new.note, rulings)


@lru_cache(64)
def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16] if text else ""


def _settings_json(settings: Mapping[str, Any]) -> str:
    return msgspec.json.encode(mask_settings(settings), order="sorted").decode() if settings else ""
