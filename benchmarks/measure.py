"""One workload on one contender, in this process: `python -m benchmarks.measure crowd retinue`.

It prints the figures as JSON. Run it under a profiler to see where the time goes.
"""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import compared
from benchmarks.contenders import CONTENDERS

# Nobody reports to a service, or looks for a newer release.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "no_proxy": "127.0.0.1",
}


def main(name: str, contender: str) -> None:
    os.environ |= OFFLINE
    if (workload := compared.WORKLOADS.get(name)) is None:
        from benchmarks import alone  # It imports Retinue, which a peer's process is spared.

        workload = alone.WORKLOADS[name]
    # Not the system's temporary folder: that is often in memory, where a sync costs nothing.
    Path(".cache").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=".cache") as folder:
        print(json.dumps(asyncio.run(workload(CONTENDERS[contender], Path(folder).resolve()))))


if __name__ == "__main__":
    main(*sys.argv[1:])
