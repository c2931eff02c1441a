"""Trains a job's model in bf16 with dptlua and with this machine's PyTorch, in turn on one GPU, and
compares their speed and peak device memory. The exit status is 1 if any run failed."""

import argparse
import importlib.metadata
import json
import math
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import machine
import report
from compare import measure_in_turn, positive
from jobs import GPU_JOB, GPU_JOBS
from modes import BENCH, ROOT, Command, Measurement, Mode, RunFailed, execute

TARGET = 1.15  # times the speed of the fastest peer, for GPU_JOB

MODES = {
    mode.name: mode
    for mode in [
        Mode("dptlua", "dptlua", is_peer=False),
        Mode("eager", "PyTorch, eager"),
        Mode("compiled", "PyTorch, compiled", compiled=True),
    ]
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("--device", required=True, help="cuda or cuda:N")
    add("--job", choices=GPU_JOBS, default=GPU_JOB.name, help="default: %(default)s")
    add("--modes", nargs="+", choices=MODES, default=list(MODES), help="default: all")
    add("--repeats", type=positive, default=3, help="runs of each mode (default: 3)")
    add("--warm-up", type=positive, default=20, help="steps that are not timed (default: 20)")
    add("--steps", type=positive, default=100, help="timed steps (default: 100)")
    add("--size", type=positive, help="default: the job's")
    add("--batch", type=positive, help="default: the job's")
    add("--dptlua", type=Path, default=ROOT / "dptlua", help="the executable (default: ./dptlua)")
    args = parser.parse_args()
    job = GPU_JOBS[args.job]
    args.job = replace(job, size=args.size or job.size, batch=args.batch or job.batch)
    if not args.dptlua.is_file():
        parser.error(f"{args.dptlua} is missing; run make")
    args.dptlua = args.dptlua.resolve()
    if os.environ.get("DPTLUA_CUDA_PLUGIN"):
        parser.error("DPTLUA_CUDA_PLUGIN may name stand-ins, which are never timed; unset it")
    return args


def describe(args: argparse.Namespace) -> str:
    try:
        torch_version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        sys.exit(f"{sys.executable} has no PyTorch; set BENCH_PYTHON to an interpreter that has")
    name_card = f"print((select(2, dpt.set_device {json.dumps(args.device)})))"
    try:
        card = execute([[args.dptlua, "-e", name_card]])[0]
    except RunFailed as error:
        sys.exit(f"dptlua cannot use {args.device}: {error}".rstrip())
    return (
        f"Hardware: {card.strip()}; {len(os.sched_getaffinity(0))} processors\n"
        f"Software: {machine.first_line_of(args.dptlua, '--version')}; PyTorch {torch_version}\n"
        f"{args.job.name}: {args.job.size} px, batch {args.job.batch}, bf16, "
        f"{args.steps} timed steps after {args.warm_up}"
    )


def last_json(command: Command) -> dict:
    return json.loads(execute([command])[0].splitlines()[-1])


def job_flags(args: argparse.Namespace) -> Command:
    return ["--device", args.device, "--size", args.job.size, "--batch", args.job.batch]


def run_dptlua(args: argparse.Namespace) -> Measurement:
    command = [args.dptlua, BENCH / "timed.lua", args.warm_up, args.job.script, *job_flags(args)]
    command += args.job.flags
    command += ["--synthetic", "--dtype", "bf16", "--steps", args.warm_up + args.steps, "--quiet"]
    with tempfile.TemporaryDirectory() as folder:
        timed = last_json([*command, "--out", folder])
        summary = json.loads(Path(folder, "summary.json").read_text())
    if timed["steps"] != args.steps or not timed["device"].startswith(args.device):
        raise RunFailed(f"it ran other steps, or on another device, than it was asked to: {timed}")
    if not isinstance(summary.get("loss"), (int, float)) or not math.isfinite(summary["loss"]):
        raise RunFailed(f"the loss is {summary.get('loss')}")
    images = args.steps * args.job.batch
    return Measurement(images / timed["seconds"], summary["peak_device_memory_mb"])


def measure(mode: Mode, args: argparse.Namespace) -> Measurement:
    if not mode.is_peer:
        return run_dptlua(args)
    command = [sys.executable, BENCH / "gpu_peer.py", "--job", args.job.name, *job_flags(args)]
    command += ["--warm-up", args.warm_up, "--steps", args.steps]
    result = last_json(command + (["--compile"] if mode.compiled else []))
    return Measurement(args.steps * args.job.batch / result["seconds"], result["peak_memory_mb"])


def conclusion(outcomes: list[report.Outcome], args: argparse.Namespace) -> str:
    lacking = set(MODES) - {outcome.mode.name for outcome in outcomes if not outcome.failure}
    if lacking:
        return f"No ratio, for lack of these modes: {', '.join(sorted(lacking))}"
    own = next(outcome for outcome in outcomes if not outcome.mode.is_peer)
    peers = [outcome for outcome in outcomes if outcome.mode.is_peer]
    fastest = max(peers, key=lambda peer: peer.speed)
    ratio = own.speed / fastest.speed
    text = f"{ratio:.3f}x the speed of the fastest peer ({fastest.mode.description})"
    if args.job != GPU_JOB:
        return text
    return f"{text}; the target of {TARGET}x is {'met' if ratio >= TARGET else 'MISSED'}"


def main() -> int:
    args = parse_arguments()
    print(describe(args), flush=True)
    modes = [mode for mode in MODES.values() if mode.name in args.modes]
    outcomes = measure_in_turn(modes, lambda mode: measure(mode, args), args.repeats)
    print("", *report.table(outcomes), sep="\n")
    print("The memory is the most that each side's pool held on the card.\n")
    failed = [outcome for outcome in outcomes if outcome.failure]
    for outcome in failed:
        print(f"{outcome.mode.description} FAILED: {outcome.failure}")
    print(conclusion(outcomes, args))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
