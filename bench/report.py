"""Turns the measurements of a job into a table and two ratios."""

from dataclasses import dataclass, field
from statistics import median

from jobs import FASHION_MNIST_IMAGES
from modes import Measurement, Mode


@dataclass
class Outcome:
    mode: Mode
    runs: list[Measurement] = field(default_factory=list)
    failure: str | None = None

    @property
    def speed(self) -> float:
        return median(run.images_per_second for run in self.runs)

    @property
    def memory(self) -> float:
        return median(run.peak_memory_mb for run in self.runs)


def describe(run: Measurement) -> str:
    if run.accuracy is None:
        return f"{run.images_per_second:.2f}"
    seconds = FASHION_MNIST_IMAGES / run.images_per_second
    return f"{run.images_per_second:.2f} ({seconds:.0f} s, {run.accuracy:.1%} right)"


def table(outcomes: list[Outcome]) -> list[str]:
    lines = [f"{'':32}{'median img/s':>12}{'peak MiB':>10}  img/s of each run"]
    for outcome in sorted(outcomes, key=lambda outcome: outcome.mode.is_peer):
        figures = f"{'FAILED':>12}"
        if not outcome.failure:
            each = " ".join(map(describe, outcome.runs))
            figures = f"{outcome.speed:12.2f}{outcome.memory:10.0f}  {each}"
        lines.append(f"{outcome.mode.description:32}{figures}")
    if any(outcome.mode.rank_per_core for outcome in outcomes):
        lines.append("With several ranks, the memory is that of the largest.")
    return lines


def speed_ratios(ours: list[Outcome], peers: list[Outcome]) -> list[str]:
    if not peers:
        return []
    fastest = max(peers, key=lambda peer: peer.speed)
    return [
        f"Speed:  {own.speed / fastest.speed:.2f}x for {own.mode.description}, "
        f"against the fastest peer ({fastest.mode.description})"
        for own in ours
    ]


def memory_ratios(ours: list[Outcome], peers: list[Outcome]) -> list[str]:
    peers = [peer for peer in peers if not peer.mode.rank_per_core]
    if not peers:
        return []
    leanest = min(peers, key=lambda peer: peer.memory)
    # A build of PyTorch for CUDA maps libraries that a CPU job never calls, so show their share.
    return [
        f"Memory: {own.memory / leanest.memory:.2f}x for {own.mode.description}, "
        f"against the leanest one-process peer ({leanest.mode.description}),\n"
        f"        which holds {leanest.runs[0].idle_memory_mb:.0f} MiB once it has imported torch"
        for own in ours
        if not own.mode.rank_per_core
    ]


def render(outcomes: list[Outcome], left_out: list[Mode]) -> str:
    measured = [outcome for outcome in outcomes if not outcome.failure]
    ours = [outcome for outcome in measured if not outcome.mode.is_peer]
    peers = [outcome for outcome in measured if outcome.mode.is_peer]
    ratios = speed_ratios(ours, peers) + memory_ratios(ours, peers)

    failed = [outcome for outcome in outcomes if outcome.failure]
    absent = [mode.name for mode in left_out + [each.mode for each in failed] if mode.is_peer]
    if ratios and absent:
        ratios.append(f"The ratios may flatter dptlua: they lack these peers: {', '.join(absent)}.")
    failures = [f"\n{outcome.mode.description} FAILED: {outcome.failure}" for outcome in failed]
    return "\n".join([*table(outcomes), "", *ratios, *failures])
