"""Counts what a training step in bf16 asks of a GPU, and times the host's part of it. It needs no
card: the CUDA back end runs on the tests' stand-ins, with kernels that do nothing."""

import json
import tempfile
from pathlib import Path
from statistics import median

from jobs import GPU_JOBS, Job
from modes import BENCH, RunFailed, execute

NAME = "gpu_step"
STAND_IN = "dptlua_cuda_stand_in"
COUNTED_STEPS, TIMED_STEPS = 2, 100
GIGABYTE = 1e9

# An H100 that has an algorithm for every product with a bias.
SETTINGS = {
    "STAND_IN_WORK": "skip",
    "STAND_IN_MEMORY_MB": "81920",
    "STAND_IN_MULTIPROCESSORS": "132",
    "STAND_IN_EPILOGUE": "always",
    "DPTLUA_SELF_TEST": "off",
}


def run(job: Job, dptlua: Path, steps: int, is_traced: bool) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        plugin = dptlua.parent / "tests" / "cuda" / f"lib{STAND_IN}.so"
        environment = SETTINGS | {"DPTLUA_CUDA_PLUGIN": str(plugin)}
        if is_traced:
            environment["STAND_IN_TRACE"] = f"{folder}/trace"
        command = [dptlua, BENCH / "gpu_step.lua", steps, job.script, *job.flags, "--synthetic"]
        command += ["--size", job.size, "--batch", job.batch, "--device", "cuda", "--dtype", "bf16"]
        command.append("--no-augment")  # which is the readers' work, and only makes the job slow
        output = execute([[*command, "--quiet", "--out", f"{folder}/run"]], environment)[0]
    return json.loads(output.splitlines()[-1])


def row(name: str, count: float, size: float) -> str:
    return f"{name:24}{count:9.0f}{size / GIGABYTE:10.3f}"


def print_counts(job: Job, dptlua: Path) -> None:
    counted = run(job, dptlua, COUNTED_STEPS, is_traced=True)
    launches, others = {}, {}
    for name, sums in counted["events"].items():
        event, _, purpose = name.partition(" ")
        per_step = sums["count"] / COUNTED_STEPS, sums["bytes"] / COUNTED_STEPS
        if event == "launch":
            launches[purpose] = per_step
        elif event != "attention":  # which is a launch too
            others[name] = per_step
    if "unknown" in launches:
        raise RunFailed("the step has a kernel whose bytes tests/cuda/traffic.c does not count")
    print(f"{'Launches':24}{'a step':>9}{'GB':>10}")
    for purpose in sorted(launches, key=lambda purpose: (-launches[purpose][1], purpose)):
        print(row(f"  {purpose}", *launches[purpose]))
    print(row("All", *map(sum, zip(*launches.values()))))
    print(row("The least", counted["least"]["launches"], counted["least"]["bytes"]))
    print("Other events")
    for name in sorted({"malloc", "stall", *others}):
        print(row(f"  {name}", *others.get(name, (0, 0))))


def print_time(job: Job, dptlua: Path, steps: int, repeats: int) -> None:
    runs = [run(job, dptlua, steps, is_traced=False) for _ in range(repeats)]
    times = [1000 * each["seconds"] / steps for each in runs]
    each = " ".join(f"{time:.2f}" for time in times)
    print(f"Host time: {median(times):.2f} ms a step, the median of {each}", flush=True)


def report(dptlua: Path, steps: int | None, repeats: int) -> bool:
    """Prints the report, and returns whether every run succeeded."""
    if not (dptlua.parent / "libdptlua_cuda.so").exists():
        print(f"\n{NAME}: NOT RUN. It needs a build with the CUDA back end, though no card.")
        return True
    try:
        execute([["cmake", "--build", dptlua.parent, "--target", STAND_IN]])
        for job in GPU_JOBS.values():
            print(f"\n{NAME}: {job.name}, {job.size} px, batch {job.batch}, bf16\n", flush=True)
            print_counts(job, dptlua)
            print_time(job, dptlua, steps or TIMED_STEPS, repeats)
    except (RunFailed, OSError) as error:
        print(f"It FAILED: {error}")
        return False
    return True
