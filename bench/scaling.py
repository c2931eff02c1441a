"""Compares two ranks of one ResNet-34 job with two jobs that run side by side. Each process has a
core and 32 images either way, so the difference is what communication and waiting cost."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from jobs import JOBS
from modes import RunFailed, Setup, execute, mpirun, pinned, script_arguments

NAME = "scaling"


def summary_in(folder: str) -> dict:
    return json.loads(Path(folder, "summary.json").read_text())


def rate_in(folder: str) -> float:
    return summary_in(folder)["images_per_second"]


def run_apart(setup: Setup) -> float:
    with tempfile.TemporaryDirectory() as parent:
        folders = {core: f"{parent}/{core}" for core in setup.cores}
        execute(
            [pinned(core, [setup.dptlua, *script_arguments(setup, 1, folder)])
             for core, folder in folders.items()]
        )  # fmt: skip
        return sum(map(rate_in, folders.values()))


def run_together(setup: Setup, folder: str, *flags: str) -> float:
    setup = replace(setup, job=replace(setup.job, batch=setup.job.batch * len(setup.cores)))
    execute([mpirun(setup.cores, [setup.dptlua, *script_arguments(setup, 1, folder), *flags])])
    return rate_in(folder)


def overlap(setup: Setup) -> str:
    """How many of rank 0's buckets had been summed before their backward pass ended."""
    with tempfile.TemporaryDirectory() as folder:
        run_together(replace(setup, steps=1), folder, "--trace")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    own = [event for event in events if event.get("pid") == 0 and "ts" in event]
    step = [event for event in own if event["name"] == "step"][-1]
    own = [event for event in own if step["ts"] <= event["ts"] <= step["ts"] + step["dur"]]
    backward_end = max(event["ts"] + event["dur"] for event in own if event.get("cat") == "backward")
    ends = [e["ts"] for e in own if e["name"] == "gradient bucket" and e["ph"] == "e"]
    done = sum(end <= backward_end for end in ends)
    return f"In a traced step, {done} of {len(ends)} buckets were summed before backward ended."


def compare(cores: list[int], dptlua: Path, steps: int | None, repeats: int) -> bool:
    """Prints the report, and returns whether every run succeeded."""
    print(f"\n{NAME}: ResNet-34, a core and 32 images for each of two processes", flush=True)
    if len(cores) < 2:
        print("NOT RUN. It needs two cores.")
        return True
    setup = Setup(JOBS["resnet34"], steps or JOBS["resnet34"].steps, cores[:2], dptlua)
    apart, together, communication = [], [], []
    try:
        for _ in range(repeats):
            apart.append(run_apart(setup))
            with tempfile.TemporaryDirectory() as folder:
                together.append(run_together(setup, folder))
                communication.append(summary_in(folder)["communication_fraction"])
        for title, rates in (("two jobs", apart), ("two ranks", together)):
            each = " ".join(f"{rate:.2f}" for rate in rates)
            print(f"{title:12}{median(rates):8.2f} img/s  ({each})")
        print(f"Two ranks have {median(together) / median(apart):.1%} of the rate of two jobs.")
        print(f"They spent {median(communication):.1%} of their time communicating or waiting.")
        print(overlap(setup), flush=True)
    except (RunFailed, OSError) as error:
        print(f"It FAILED: {error}")
        return False
    return True
