"""One expert's tools, and the checks that every call passes first."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from copy import copy

import msgspec

from retinue.core.clipping import READ_OUTPUT
from retinue.core.commands import Ask, Plan, Reject
from retinue.core.content import ToolCall, storable
from retinue.core.delegation.results import invalid_arguments
from retinue.core.errors import DefinitionError, StorageError
from retinue.core.facts import Brief
from retinue.core.limits import Limits
from retinue.core.step import ToolSpec
from retinue.core.tokens import BYTES_PER_TOKEN
from retinue.definitions.expert import declared_tools
from retinue.definitions.roster import Seat
from retinue.definitions.tools import ExternalTool, Tool
from retinue.threads import to_thread
from retinue.tools.arguments import Malformed, decoded
from retinue.tools.failures import explain_failure
from retinue.tools.offer import Equipment, Offer, Site, ToolError, Toolset
from retinue.tools.read_output import ReadOutput

log = logging.getLogger(__name__)


class Toolbox:
    def __init__(self, seat: Seat, limits: Limits, toolsets: Sequence[Toolset] = ()) -> None:
        self.instructions: list[str] = []
        self._toolsets = toolsets
        self._verbs = seat.verbs
        self._nesting = limits.nesting
        self._offers: dict[str, Offer] = {}
        for offer in (*_offers(seat), ReadOutput(limits.shown_output_bytes)):
            if self._offers.setdefault(offer.spec.name, offer) is not offer:
                raise DefinitionError(
                    f"Expert {seat.expert.id} has two tools named {offer.spec.name}, or one that "
                    "takes the name of a built-in tool. Rename it with tool(name=...)."
                )
        self.specs = [offer.spec for name, offer in self._offers.items() if name != READ_OUTPUT]
        self.tokens = sum(map(_tokens_in, self.specs))

    async def at(self, site: Site) -> "Toolbox":
        """This toolbox, with what its toolsets and the brief add. The first of a name wins."""
        whole = self
        asked = [toolset.equip(site) for toolset in self._toolsets]
        for equipment in await asyncio.gather(*asked) if asked[1:] else [await a for a in asked]:
            if equipment.offers or equipment.instructions:
                whole = whole._with(equipment)
        if site.brief.tools or site.brief.instructions:
            whole = whole._with(await to_thread(_briefed, site.brief))
        return whole

    def _with(self, equipment: Equipment) -> "Toolbox":
        new = {o.spec.name: o for o in equipment.offers if o.spec.name not in self._offers}
        more = copy(self)
        more._offers = self._offers | new
        more.specs = [*self.specs, *(offer.spec for offer in new.values())]
        more.tokens += sum(_tokens_in(offer.spec) for offer in new.values())
        more.instructions = [*self.instructions, equipment.instructions]
        return more

    def on_offer(self) -> list[ToolSpec]:
        """`read_output` comes with any tool: adding it later would lose the cached prefix."""
        return [*self.specs, ReadOutput.spec] if self.specs else []

    def get(self, name: str) -> Offer:
        if name not in self._offers:
            known = ", ".join(spec.name for spec in self.specs) or "none"
            raise ToolError(f"There is no tool named {name!r}. Your tools are: {known}.")
        return self._offers[name]

    def resolve(self, call: ToolCall) -> tuple[Offer, ToolCall]:
        """The call's tool, and the call as that tool is to read it."""
        offer = self.get(call.name)
        try:
            return offer, decoded(call, offer.spec.parameters, self._nesting)
        except Malformed as error:
            why = str(error)
            raise ToolError(invalid_arguments(why) if call.name in self._verbs else why) from None

    async def plan(self, call: ToolCall, site: Site) -> Plan:
        """Whatever goes wrong, the call is rejected: a broken approval rule lets nothing run."""
        try:
            offer, call = self.resolve(call)
            plan = await offer.plan(call, site)
        except StorageError:
            raise  # The call is not at fault, and the driver plans it again.
        except ToolError as error:
            return Reject(storable(str(error)))
        except Exception as error:
            log.info("Checking a call to %s failed", call.name, exc_info=True)
            why = await explain_failure(error, site)
            return Reject(f"The call could not be checked, and did not run. {why}")
        if isinstance(plan, Ask) and plan.arguments is None:
            return msgspec.structs.replace(plan, arguments=call.arguments)
        return plan


def _tokens_in(spec: ToolSpec) -> int:
    return len(msgspec.json.encode(spec, enc_hook=dict)) // BYTES_PER_TOKEN


def _briefed(brief: Brief) -> Equipment:
    from retinue.tools.external import offer_of  # jsonschema is slow to import.

    return Equipment([offer_of(tool) for tool in brief.tools], brief.instructions)


def _offers(seat: Seat) -> Iterator[Offer]:
    # These import pydantic, which is slow, so `import retinue` does not.
    from retinue.tools.delegation.verb_tool import VerbTool
    from retinue.tools.function import FunctionTool

    for declared in declared_tools(seat.expert):
        if isinstance(declared, Tool):
            yield FunctionTool(declared)
        elif isinstance(declared, ExternalTool):
            from retinue.tools.external import TicketedTool  # jsonschema is slow to import.

            yield TicketedTool(declared)
    for name in seat.verbs:
        yield VerbTool(name, seat.role)
