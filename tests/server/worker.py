"""The SDK's own worker, as a program: `python -m tests.server.worker ENVIRONMENT_ID FOLDER`."""

import asyncio
import os
import sys

from anthropic import AsyncAnthropic


async def main(environment_id, folder):
    async with AsyncAnthropic(api_key="unused", _strict_response_validation=True) as client:
        key = os.environ["ANTHROPIC_ENVIRONMENT_KEY"]
        await client.beta.environments.work.worker(
            environment_id=environment_id, environment_key=key, workdir=folder, max_idle=0.2
        ).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
