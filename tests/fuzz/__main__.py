"""Check fresh random programs, shrink any that fail, and report what the run reached."""

import argparse
import collections
import faulthandler
import math
import sys
import time
import traceback

import hypothesis

from tests.fuzz import coverage
from tests.fuzz.cases import from_seed, simpler
from tests.fuzz.oracles import check


def failure_of(case, reached=None):
    try:
        check(case, reached)
    except Exception as failure:
        return failure
    return None


def shrunk(case, fails):
    """The simplest part of a case that `fails` still holds of."""
    settings = hypothesis.settings(max_examples=60, deadline=None, database=None, derandomize=True)
    try:
        return hypothesis.find(simpler(case), fails, settings=settings)
    except hypothesis.errors.NoSuchExample:
        return case


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=int(time.time()) * 1000, help="the first seed")
    parser.add_argument("--programs", type=int, default=20_000)
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop early after this")
    options = parser.parse_args()
    faulthandler.enable()
    reached, count, failed = collections.Counter(), 0, 0
    deadline = time.monotonic() + 60 * options.minutes
    while count < options.programs and time.monotonic() < deadline:
        case = from_seed(options.first + count)
        gaps = len(coverage.gaps(reached))
        # A fault ends the process, and then this line has the seed.
        print(f"seed {case.seed}: {count} run, {failed} failed, {gaps} gaps ", end="\r", flush=True)
        count += 1
        if failure := failure_of(case, reached):
            failed += 1
            print("", *traceback.format_exception(failure, limit=-4), f"FAILED {case}", sep="\n")
            small = shrunk(case, lambda c, like=failure: type(failure_of(c)) is type(like))
            print(f"SHRUNK {small}", flush=True)
    print(
        f"\n{coverage.report(reached)}\n{count} programs from seed {options.first}: {failed} failed"
    )
    return bool(failed or coverage.gaps(reached))


if __name__ == "__main__":
    sys.exit(main())
