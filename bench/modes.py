"""The ways to run a job, on either side. Each run is a fresh process, or one for each core."""

import ctypes.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from jobs import FASHION_MNIST_IMAGES, Job

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
POLL_SECONDS = 0.2
LINES_OF_FAILURE = 12

Command = Sequence[object]


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Setup:
    job: Job
    steps: int  # timed ones, after the warm-up
    cores: list[int]
    dptlua: Path


@dataclass(frozen=True)
class Measurement:
    images_per_second: float
    peak_memory_mb: float  # of the largest process
    idle_memory_mb: float | None = None  # before the model is built
    accuracy: float | None = None  # of a whole job


def execute(commands: list[Command], environment: dict[str, str] | None = None) -> list[str]:
    """Runs the commands side by side and returns what each printed. If one fails the others are
    stopped, since they would wait for it."""
    with ExitStack() as stack:
        running = []
        for command in commands:
            output, errors = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=ROOT,
                env=os.environ | (environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            running.append((process, output, errors))

        while True:
            statuses = [process.poll() for process, _, _ in running]
            for status, (_, _, errors) in zip(statuses, running):
                if status:
                    errors.seek(0)
                    last_lines = "".join(errors.readlines()[-LINES_OF_FAILURE:])
                    raise RunFailed(f"exit status {status}\n{last_lines}")
            if None not in statuses:
                break
            time.sleep(POLL_SECONDS)

        for _, output, _ in running:
            output.seek(0)
        return [output.read() for _, output, _ in running]


def pinned(core: int, command: Command) -> Command:
    return ["taskset", "--cpu-list", core, *command]


def script_arguments(setup: Setup, threads: int, folder: str) -> Command:
    job = setup.job
    flags: list[object] = []
    if not job.is_whole:
        flags += ["--synthetic", "--num-classes", job.classes, "--steps", setup.steps + 1]
        flags += ["--size", job.size, "--batch", job.batch, *job.flags]
    return [job.script, *flags, "--threads", threads, "--quiet", "--out", folder]


def launcher() -> list[object]:
    launch: list[object] = ["mpirun", "--bind-to", "none", "--oversubscribe"]
    if os.geteuid() == 0:
        launch.append("--allow-run-as-root")
    if not shutil.which("ssh"):  # mpirun looks for it even when all ranks are on this host
        launch += ["--mca", "plm_rsh_agent", "false"]
    return launch


def mpirun(cores: list[int], command: Command) -> Command:
    launch = launcher()
    for core in cores:
        launch += ["-np", 1, *pinned(core, command), ":"]
    return launch[:-1]


def run_dptlua(setup: Setup, rank_per_core: bool) -> Measurement:
    ranks, threads = (len(setup.cores), 1) if rank_per_core else (1, len(setup.cores))
    with tempfile.TemporaryDirectory() as folder:
        command = [setup.dptlua, *script_arguments(setup, threads, folder)]
        execute([mpirun(setup.cores, command) if rank_per_core else command])
        summary = json.loads(Path(folder, "summary.json").read_text())
    steps = -(-FASHION_MNIST_IMAGES // setup.job.batch) if setup.job.is_whole else setup.steps + 1
    ran = (summary["steps"], summary["ranks"], summary["threads"])
    if ran != (steps, ranks, threads):
        raise RunFailed(f"it ran other steps, ranks or threads than it was asked to: {ran}")
    figures = (summary["images_per_second"], summary["peak_memory_mb"])
    return Measurement(*figures, accuracy=summary.get("val_accuracy"))


def printed_by_dptlua(setup: Setup, *flags: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        arguments = script_arguments(setup, len(setup.cores), folder)
        arguments = [word for word in arguments if word != "--quiet"]
        return execute([[setup.dptlua, *arguments, *flags]])[0]


def profile_dptlua(setup: Setup) -> str:
    output = printed_by_dptlua(setup, f"--profile=2,{setup.steps + 1}")
    table = re.search(r"^Time by op.*?^whole step.*?\n", output, re.DOTALL | re.MULTILINE)
    if not table:
        raise RunFailed("the run printed no table of ops")
    return table[0]


def peer_environment(threads: int, tcmalloc: bool) -> dict[str, str]:
    environment = {
        "OMP_NUM_THREADS": str(threads),
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCHINDUCTOR_CACHE_DIR": str(ROOT / "build/bench/inductor"),
    }
    if tcmalloc:
        library = ctypes.util.find_library("tcmalloc_minimal")
        if not library:
            raise RunFailed("tcmalloc is missing; install libtcmalloc-minimal4")
        environment["LD_PRELOAD"] = library
    return environment


def run_peer(setup: Setup, rank_per_core: bool, compiled: bool, tcmalloc: bool) -> Measurement:
    job, threads = setup.job, 1 if rank_per_core else len(setup.cores)
    command = [sys.executable, BENCH / "peer.py", job.name, "--size", job.size]
    command += ["--batch", job.batch, "--steps", setup.steps, "--threads", threads]
    command += ["--compile"] if compiled else []
    with tempfile.TemporaryDirectory() as folder:
        commands: list[Command] = [command]
        if rank_per_core:
            command += ["--store", Path(folder, "store"), "--ranks", len(setup.cores), "--rank"]
            commands = [pinned(core, [*command, rank]) for rank, core in enumerate(setup.cores)]
        outputs = execute(commands, peer_environment(threads, tcmalloc))
    results = [json.loads(output.splitlines()[-1]) for output in outputs]
    return Measurement(**{key: max(result[key] for result in results) for key in results[0]})


@dataclass(frozen=True)
class Mode:
    name: str
    description: str
    is_peer: bool = True
    rank_per_core: bool = False
    compiled: bool = False
    tcmalloc: bool = True
    repeated: bool = True


# The order alternates between the sides, so that a slow spell of the machine falls on both.
MODES = {
    mode.name: mode
    for mode in [
        Mode("threads", "dptlua, one rank", is_peer=False),
        Mode("eager", "PyTorch, eager"),
        Mode("ranks", "dptlua, a rank per core", is_peer=False, rank_per_core=True),
        Mode("ddp", "PyTorch, DDP, a rank per core", rank_per_core=True),
        Mode("compiled", "PyTorch, compiled", compiled=True),
        # Here for its memory, which may be less than with tcmalloc, so one run is enough.
        Mode("malloc", "PyTorch, eager, no tcmalloc", tcmalloc=False, repeated=False),
    ]
}


def measure(mode: Mode, setup: Setup) -> Measurement:
    start = time.perf_counter()
    if mode.is_peer:
        result = run_peer(setup, mode.rank_per_core, mode.compiled, mode.tcmalloc)
    else:
        result = run_dptlua(setup, mode.rank_per_core)
    if not setup.job.is_whole:
        return result
    return replace(result, images_per_second=FASHION_MNIST_IMAGES / (time.perf_counter() - start))
