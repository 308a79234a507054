"""Push notifications are a listener's work, so they outlast a restart and are retried."""

from importlib import import_module

from retinue.core.facts import Fact
from retinue.service.host import Host
from retinue.service.tenancy import Tenancy
from retinue.threads import to_thread


def post_notifications(host: Host) -> None:
    """From now on, this process takes its share of them."""
    host.serve_callbacks(_notify, ["run.ended", "run.moved", "ticket.opened"])


async def _notify(tenancy: Tenancy, session_id: str, fact: Fact) -> None:
    await to_thread(import_module, "retinue.protocols.a2a.push_configs")
    from retinue.protocols.a2a.push_configs import PushConfigs

    session = await tenancy.session(session_id)
    turn = await session.find_turn(fact.turn_id)
    await PushConfigs(tenancy, session, turn.request_id or "").post(turn.id)
