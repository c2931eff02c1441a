"""Trains the same model with dptlua and with PyTorch, in turn on the same cores, and compares their
speed and peak memory. The job "loader" compares how fast they turn photos into batches,
"scaling" two ranks with two jobs, "strategies" all-reduce with masters and workers, and "startup"
times a one-line script. "gpu_step" counts what a step asks of a GPU, and needs none. The exit
status is 1 if any run failed."""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import gpu_step
import loading
import machine
import report
import scaling
import sgemm
import startup
import strategies
from jobs import JOBS
from modes import MODES, ROOT, Measurement, Mode, RunFailed, Setup, measure, profile_dptlua

ALL_JOBS = [*JOBS, loading.NAME, scaling.NAME, strategies.NAME, startup.NAME, gpu_step.NAME]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu"], help="for a GPU, see --device cuda --help")
    add("--jobs", nargs="+", choices=ALL_JOBS, help="default: all")
    add("--modes", nargs="+", choices=MODES, default=list(MODES), help="of training; default: all")
    add("--photos", type=Path, help="JPEG files for the loader (default: $DPTLUA_CORPUS/photos)")
    add("--repeats", type=positive, default=3, help="runs of each mode (default: 3)")
    add("--steps", type=positive, help="timed steps, after the warm-up (default: the job's)")
    add("--size", type=positive, help="side of the images (default: the job's)")
    add("--batch", type=positive, help="over all ranks (default: the job's)")
    add("--cores", type=positive, help="how many cores to use (default: all)")
    add("--dptlua", type=Path, default=ROOT / "dptlua", help="the executable (default: ./dptlua)")
    add("--no-profile", action="store_true", help="leave out dptlua's time per op")
    args = parser.parse_args()
    if not args.dptlua.is_file():
        parser.error(f"{args.dptlua} is missing; run make")
    if (args.cores or 0) > len(machine.physical_cores()):
        parser.error(f"there are only {len(machine.physical_cores())} cores")
    if not args.photos and os.environ.get("DPTLUA_CORPUS"):
        args.photos = Path(os.environ["DPTLUA_CORPUS"], "photos")
    if args.photos and not loading.find_photos(args.photos):
        parser.error(f"there is no JPEG file under {args.photos}")
    if not args.photos and loading.NAME in (args.jobs or []):
        parser.error("the loader needs a folder of JPEG files: give --photos")
    return args


def measure_in_turn(
    modes: list[Mode], run: Callable[[Mode], Measurement], repeats: int
) -> list[report.Outcome]:
    outcomes = [report.Outcome(mode) for mode in modes]
    for repeat in range(1, repeats + 1):
        for outcome in outcomes:
            if outcome.failure or (outcome.runs and not outcome.mode.repeated):
                continue
            try:
                outcome.runs.append(run(outcome.mode))
                result = f"{outcome.runs[-1].images_per_second:.2f} img/s"
            except (RunFailed, OSError) as error:
                outcome.failure, result = str(error), "FAILED"
            print(f"  {repeat}/{repeats} {outcome.mode.description}: {result}", file=sys.stderr)
    return outcomes


def compare(setup: Setup, args: argparse.Namespace) -> bool:
    """Prints the report of one job, and returns whether every run succeeded."""
    job = setup.job
    timed = "timed from launch to exit" if job.is_whole else f"{setup.steps} timed steps"
    print(f"\n{job.name}: {job.size} px, batch {job.batch}, {timed}", flush=True)
    modes = [mode for mode in MODES.values() if mode.name in args.modes]
    outcomes = measure_in_turn(modes, lambda mode: measure(mode, setup), args.repeats)
    left_out = [mode for mode in MODES.values() if mode not in modes]
    print(f"\n{report.render(outcomes, left_out)}\n", flush=True)
    speeds = [each.speed for each in outcomes if not (each.mode.is_peer or each.failure)]
    try:
        if speeds:
            print(f"{sgemm.describe(setup, max(speeds))}\n", flush=True)
        if not (args.no_profile or job.is_whole):
            print(profile_dptlua(setup), end="")
    except (RunFailed, OSError) as error:
        print(f"The profile FAILED: {error}")
        return False
    return not any(outcome.failure for outcome in outcomes)


def main() -> int:
    args = parse_arguments()
    cores = machine.physical_cores()[: args.cores]
    os.sched_setaffinity(0, cores)  # every run inherits it
    dptlua = args.dptlua.resolve()
    print(machine.describe(cores, dptlua))
    succeeded = True
    for name in args.jobs or ALL_JOBS:
        if name in JOBS:
            job = JOBS[name]
            if not job.is_whole:
                job = replace(job, size=args.size or job.size, batch=args.batch or job.batch)
            succeeded &= compare(Setup(job, args.steps or job.steps, cores, dptlua), args)
        elif name == scaling.NAME:
            succeeded &= scaling.compare(cores, dptlua, args.steps, args.repeats)
        elif name == strategies.NAME:
            succeeded &= strategies.compare(dptlua, args.repeats)
        elif name == startup.NAME:
            succeeded &= startup.compare(dptlua, args.repeats)
        elif name == gpu_step.NAME:
            succeeded &= gpu_step.report(dptlua, args.steps, args.repeats)
        elif args.photos:
            succeeded &= loading.compare(len(cores), dptlua, args)
        else:
            print(f"\n{name}: NOT RUN. It needs --photos, a folder of JPEG files.")
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
