"""`python -m tests.simulation`: run many seeds, or replay one and print its commits."""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial

from tests.simulation.postgres import Postgres
from tests.simulation.seeds import simulate
from tests.simulation.sqlite import SQLiteFile
from tests.support.postgres import Server

FEATURES = {
    "hooks": "hook.ruled",
    "hand-offs": "thread.handed_off",
    "flows": "flow.advanced",
    "schedules": "schedule: started",
    "crashes": "crash",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run this seed alone")
    parser.add_argument("--postgres", action="store_true", help="on a server that it starts")
    options = parser.parse_args()
    gc.freeze()  # Otherwise every full collection walks all that was imported.
    with ExitStack() as stack:
        databases = SQLiteFile
        if options.postgres:
            databases = stack.enter_context(closing(Postgres(stack.enter_context(Server()).url())))
        run = partial(simulate, databases=databases)
        if options.replay is not None:
            return replay(run(options.replay))
        return sweep(range(options.first, options.first + options.seeds), run)


def replay(outcome):
    for facts in outcome.commits:
        print(*facts, "", sep="\n")
    if outcome.failure:
        traceback.print_exception(outcome.failure, file=sys.stdout)
    print("digest", outcome.digest)
    return bool(outcome.failure)


def sweep(seeds, run):
    seen, in_seeds = Counter(), Counter()
    failed, commits, began = 0, 0, time.process_time()
    for done, seed in enumerate(seeds, start=1):
        outcome = run(seed)
        seen.update(outcome.seen)
        in_seeds.update(outcome.seen.keys())
        commits += len(outcome.commits)
        if outcome.failure:
            failed += 1
            print(f"seed {seed}: {outcome.failure!r:.300}", flush=True)
        if done % 500 == 0:
            print(f"{done} seeds, {failed} failed", file=sys.stderr)
    print(f"{'times':>10} {'seeds':>7}")
    for what, times in sorted(seen.items()):
        print(f"{times:>10,} {in_seeds[what]:>7,}  {what}")
    print("Seeds with", ", ".join(f"{name}: {in_seeds[x]:,}" for name, x in FEATURES.items()))
    spent = time.process_time() - began
    print(f"{len(seeds):,} seeds, {commits:,} commits, {failed} failed, {spent:.0f} s of CPU")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
