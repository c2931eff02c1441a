"""The peer's side of the default job: an epoch of Fashion-MNIST, held in memory, and validation."""

import gzip
import math

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from jobs import FASHION_MNIST
from torch import Tensor, nn

WARM_UP_SHARE = 0.1


def read_idx(name: str, header_bytes: int) -> Tensor:
    with gzip.open(f"{FASHION_MNIST}/{name}-ubyte.gz") as file:
        return torch.from_numpy(np.frombuffer(file.read(), np.uint8, offset=header_bytes).copy())


def read_split(split: str) -> tuple[Tensor, Tensor]:
    pixels = read_idx(f"{split}-images-idx3", 16).view(-1, 28, 28, 1).permute(0, 3, 1, 2)
    return (pixels.float() - 114) / 60, read_idx(f"{split}-labels-idx1", 8).long()


def rate_factor(progress: float) -> float:
    if progress < WARM_UP_SHARE:
        return progress / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2


def train_and_validate(
    model: nn.Module, optimizer: torch.optim.Optimizer, batch: int, rank: int, ranks: int
) -> float:
    """Returns the accuracy."""
    images, labels = read_split("train")
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0)).split(batch)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: rate_factor(i / len(order)))
    for samples in order:
        own = samples[rank::ranks]
        F.cross_entropy(model(images[own]), labels[own]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    images, labels = read_split("t10k")
    model.eval()
    right = torch.zeros(())
    with torch.no_grad():
        for own in torch.arange(rank, len(images), ranks).split(batch):
            right += (model(images[own]).argmax(1) == labels[own]).sum()
    if ranks > 1:
        dist.all_reduce(right)
    return right.item() / len(images)
