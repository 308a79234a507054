"""Credentials of the type `environment_variable`, on the wire and as the catalog keeps them."""

from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import Field

from retinue.catalog.vaults import Variable
from retinue.core.errors import InvalidInput
from retinue.core.hosts import accept_hosts
from retinue.server.wire import Wire


class AnyHost(Wire):
    type: Literal["unrestricted"] = "unrestricted"


class SomeHosts(Wire):
    type: Literal["limited"] = "limited"
    allowed_hosts: Annotated[list[str], Field(min_length=1, max_length=16)]


Hosts = Annotated[AnyHost | SomeHosts, Field(discriminator="type")]


class Injection(Wire):
    header: bool | None = None
    body: bool | None = None


class VariableAuth(Wire):
    """Without `injection_location`, the secret goes into both headers and bodies."""

    type: Literal["environment_variable"]
    secret_name: Annotated[str, Field(max_length=255)]
    networking: Hosts
    injection_location: Injection | None = None


def new_variable(auth: VariableAuth) -> Variable:
    everywhere = auth.injection_location is None
    blank = Variable(auth.secret_name, None, everywhere, everywhere)
    return changed(blank, auth.networking, auth.injection_location)


def changed(old: Variable, hosts: Hosts | None, where: Injection | None) -> Variable:
    new = replace(old, **where.model_dump(exclude_none=True)) if where else old
    if isinstance(hosts, SomeHosts):
        new = replace(new, hosts=accept_hosts(hosts.allowed_hosts, "allowed_hosts"))
    elif hosts:
        new = replace(new, hosts=None)
    if not (new.header or new.body):
        raise InvalidInput("auth.injection_location: enable header, body or both.")
    new.secret("new")  # It refuses a name that no sandbox could be given.
    return new


def shown_variable(variable: Variable) -> VariableAuth:
    hosts = variable.hosts
    return VariableAuth(
        type="environment_variable",
        secret_name=variable.name,
        networking=AnyHost() if hosts is None else SomeHosts(allowed_hosts=list(hosts)),
        injection_location=Injection(header=variable.header, body=variable.body),
    )
