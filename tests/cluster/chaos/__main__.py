import argparse
import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.cluster.chaos.checker import schedule_violations, violations
from tests.cluster.chaos.run import Plan, run
from tests.support.postgres import Server
from tests.support.s3 import S3Server

parser = argparse.ArgumentParser("python -m tests.cluster.chaos")
parser.add_argument("--sessions", type=int, default=200)
parser.add_argument("--faults", type=int, default=110)
parser.add_argument("--gap", type=float, default=2, help="mean seconds between faults")
parser.add_argument("--pause", type=float, default=20, help="mean seconds between a client's turns")
parser.add_argument("--outage", type=float, default=30, help="seconds of the one long outage")
parser.add_argument("--every", type=int, default=15, help="seconds between scheduled flows")
parser.add_argument("--minutes", type=float, default=600, help="the most to deal faults for")
parser.add_argument("--quick", type=int, default=1, help="weight of faults that need no restart")
parser.add_argument("--seed", type=int, default=1)
plan = Plan(**vars(parser.parse_args()))

folder, began = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
print(f"The logs and the ledger are in {folder}", flush=True)
with Server(durable=True) as postgres, S3Server(folder / "s3") as s3:
    outcome = asyncio.run(run(plan, postgres, s3, folder))
found = [violation for session in outcome.sessions for violation in violations(session)]
found += schedule_violations(outcome.stocktakes)
for name, count in (*sorted(outcome.faults.items()), *outcome.figures.items()):
    print(f"{count:9,} {name}")
print(f"{outcome.faults.total():9,} faults in all")
print(f"{time.monotonic() - began:.0f} s on {os.cpu_count()} cores, load {os.getloadavg()[1]:.1f}")
print(*found, f"{len(found)} violations", sep="\n")
sys.exit(
    bool(found or outcome.figures["jobs left"] or outcome.figures["sessions"] != plan.sessions)
)
