"""An agent's card, which tells a client what it is for and how to call it."""

from typing import Any

from a2a import types as a2a
from a2a.server.request_handlers.response_helpers import agent_card_to_dict

from retinue.core.acceptance import DOCUMENT_TYPES, IMAGE_TYPES
from retinue.server.agents.models import Agent


def card_of(agent: Agent, url: str, *, pushes: bool) -> dict[str, Any]:
    """It has the fields that clients of version 0.3 read too."""
    description = agent.description or f"Ask {agent.name}."
    bearer = a2a.HTTPAuthSecurityScheme(scheme="Bearer", description="An API key of this server")
    card = a2a.AgentCard(
        name=agent.name,
        description=description,
        version=str(agent.version),
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in ("1.0", "0.3")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=pushes),
        security_schemes={"key": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"key": a2a.StringList()})],
        default_input_modes=["text/plain", "application/json", *IMAGE_TYPES, *DOCUMENT_TYPES],
        default_output_modes=["text/plain", "application/json"],
        skills=[
            a2a.AgentSkill(id=agent.id, name=agent.name, description=description, tags=["chat"])
        ],
    )
    return agent_card_to_dict(card)
