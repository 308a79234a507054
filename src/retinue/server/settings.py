"""What an operator can set. Each field is also the variable `RETINUE_<NAME>`."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    DirectoryPath,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from retinue.core.errors import InvalidInput
from retinue.core.hosts import accept_hosts

_LimitName = Literal["concurrency", "requests_per_minute", "tokens_per_minute"]
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?")


def _origin(given: str) -> str:
    """As a browser spells it, or else it would never match."""
    origin = given.strip().lower().removesuffix("/")
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise ValueError(f"{given!r:.80} is not an origin, such as https://app.example.com")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))


def _hosts(given: list[str]) -> list[str]:
    return list(accept_hosts(given, "Its list"))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RETINUE_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8420
    api_key: SecretStr | None = None
    cors_origins: list[Annotated[str, AfterValidator(_origin)]] = []
    model: str | None = None
    model_aliases: dict[str, str] = {}
    allow_addresses: list[str] = []
    sandbox_network: bool = True
    package_hosts: Annotated[list[str], AfterValidator(_hosts)] = []
    skills: DirectoryPath | None = None
    share_file: bool = False
    work_lease: Annotated[int, Field(ge=1, le=3600)] = 300
    on_restart: Literal["interrupt", "continue"] = "continue"
    drive: bool = True
    drain_timeout: NonNegativeFloat = 30
    heartbeat_timeout: Annotated[float, Field(ge=1, le=3600)] = 15
    concurrency: PositiveInt = 100
    retention_days: Annotated[float, Field(gt=0, le=timedelta.max.days)] | None = None
    max_budget: Annotated[float, Field(ge=0.01, lt=10**10)] | None = None
    model_limits: dict[str, dict[_LimitName, Any]] = {}

    requests_per_minute: PositiveInt = 6000
    open_streams: PositiveInt = 1000
    body_bytes: PositiveInt = 32 * 2**20
    body_values: PositiveInt = 100_000
    body_nesting: Annotated[int, Field(ge=8, le=200)] = 64
    upload_bytes: PositiveInt = 501 * 2**20
    idempotency_hours: PositiveFloat = 24
    ping_interval: PositiveFloat = 15

    @classmethod
    def load(cls, **options: Any) -> Self:
        """The options that were given, then the environment, then the defaults."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]).upper()
            why = first["msg"].removeprefix("Value error, ")
            raise InvalidInput(f"RETINUE_{name} cannot be used: {why}.") from None
        except SettingsError as error:
            examples = '["10.1.0.0/16"] or {"quick": "openai:gpt-5.4"}'
            raise InvalidInput(
                f"Write a list or a map as JSON, as in {examples}: {error}."
            ) from None
