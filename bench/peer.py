"""One process of the PyTorch peer: trains a job's model on a synthetic batch and prints JSON.

The peer gets every advantage that keeps the arithmetic: channels-last, fused Adam, in-place
activations, flushed denormals, one batch made in advance, and no metrics or logging.
"""

import argparse
import json
import math
import re
import time
from pathlib import Path

import peer_epoch
import peer_models
import torch
import torch.distributed as dist
import torch.nn.functional as F
from jobs import JOBS, Job
from torch import nn


def peak_memory_mb() -> float:
    """The most memory that this process has had resident, in MiB, as dptlua measures it."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024


def build_model(job: Job) -> nn.Module:
    model = getattr(peer_models, job.name)(job.classes)
    trainable = sum(parameter.numel() for parameter in model.parameters())
    if trainable != job.trainable:
        raise SystemExit(f"the model has {trainable:,} parameters, not {job.trainable:,}")
    return model.to(memory_format=torch.channels_last)


def adam(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), lr=1e-3, eps=1e-7, fused=True)


def seconds_to_train(model: nn.Module, job: Job, args: argparse.Namespace) -> float:
    """Times `args.steps` steps, after one that pays for allocation, planning and compilation."""
    share = len(range(args.rank, args.batch, args.ranks))
    images = torch.randn(share, args.size, args.size, 3).permute(0, 3, 1, 2)
    labels = torch.randint(job.classes, (share,))
    optimizer = adam(model)

    def step() -> float:
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    step()
    if args.compile:
        torch.compiler.set_stance("fail_on_recompile")
    if args.store:
        step()  # DDP lays its buckets out again in its second step
        dist.barrier()
    start = time.perf_counter()
    losses = [step() for _ in range(args.steps)]
    seconds = time.perf_counter() - start
    if not all(map(math.isfinite, losses)):
        raise SystemExit(f"the losses are {losses}")
    return seconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    for name in ("--size", "--batch", "--steps", "--threads"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--store", type=Path, help="a new file, through which DDP's ranks meet")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--ranks", type=int, default=1)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    idle_memory_mb = peak_memory_mb()
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.rank)

    job = JOBS[args.job]
    model = build_model(job)
    if args.compile:
        model.compile()
    if args.store:
        dist.init_process_group("gloo", args.store.as_uri(), world_size=args.ranks, rank=args.rank)
        model = nn.parallel.DistributedDataParallel(
            model, broadcast_buffers=False, gradient_as_bucket_view=True
        )

    result = {"idle_memory_mb": idle_memory_mb, "images_per_second": 0.0}
    if job.is_whole:  # which the caller times
        share = (args.batch, args.rank, args.ranks)
        result["accuracy"] = peer_epoch.train_and_validate(model, adam(model), *share)
    else:
        result["images_per_second"] = args.steps * args.batch / seconds_to_train(model, job, args)
    result["peak_memory_mb"] = peak_memory_mb()
    print(json.dumps(result))
    if args.store:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
