"""Times a whole process that makes and prints one tensor."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from modes import Command

NAME = "startup"
RUNS_PER_REPEAT = 10  # of dptlua, whose runs are too short for a few to say much


def time_runs(command: Command, runs: int) -> list[float]:
    """Leaves out a first run, which fills the page cache."""
    seconds = []
    for _ in range(runs + 1):
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, text=True)
        seconds.append(time.perf_counter() - began)
    return seconds[1:]


def compare(dptlua: Path, repeats: int) -> bool:
    """Prints the report, and returns whether every run succeeded."""
    contenders = {
        "dptlua": ([dptlua, "-e", "print(dpt.zeros{1})"], repeats * RUNS_PER_REPEAT),
        "PyTorch": ([sys.executable, "-c", "import torch; print(torch.zeros(1))"], repeats),
    }
    print(f"\n{NAME}: seconds from launch to exit\n")
    print(f"{'':10}{'median':>8}{'least':>8}{'most':>8}{'runs':>6}", flush=True)
    for name, (command, runs) in contenders.items():
        try:
            seconds = time_runs(command, runs)
        except subprocess.CalledProcessError as error:
            print(f"{name} FAILED: {error.stderr}")
            return False
        print(f"{name:10}{median(seconds):8.3f}{min(seconds):8.3f}{max(seconds):8.3f}{runs:6}")
    return True
