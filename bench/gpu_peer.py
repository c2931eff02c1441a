"""The PyTorch peer on a GPU: trains the job's model in bf16 on a synthetic batch and prints JSON.

Beyond the advantages of peer.py, cuDNN times its algorithms, the batch is on the card already and
in bf16, and no loss is read until the end.
"""

import argparse
import json
import math
import time

import torch
import torch.nn.functional as F
from jobs import JOBS
from peer import build_model, peak_memory_mb

MEBIBYTE = 2**20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=JOBS, required=True)
    for name in ("--size", "--batch", "--warm-up", "--steps"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--device", type=torch.device, required=True, help="cpu tries this script")
    parser.add_argument("--compile", action="store_true")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    device, on_card = args.device, args.device.type == "cuda"
    if on_card:
        if not torch.cuda.is_available():
            raise SystemExit(f"PyTorch {torch.__version__} sees no GPU")
        torch.cuda.set_device(device.index or 0)
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)

    job = JOBS[args.job]
    model = build_model(job).to(device)
    images = torch.randn(args.batch, args.size, args.size, 3, device=device, dtype=torch.bfloat16)
    images = images.permute(0, 3, 1, 2)
    labels = torch.randint(job.classes, (args.batch,), device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, eps=1e-7, fused=True)
    if args.compile:
        model.compile()

    def train(steps: int) -> float:
        """Returns the last loss. Reading it waits for all the work, the last update included."""
        for _ in range(steps):
            with torch.autocast(device.type, torch.bfloat16):
                loss = F.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    train(1)
    if on_card:  # the trials of cuDNN and the compiler take memory that training does not
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    train(args.warm_up)
    if args.compile:
        torch.compiler.set_stance("fail_on_recompile")
    start = time.perf_counter()
    loss = train(args.steps)
    seconds = time.perf_counter() - start
    if not math.isfinite(loss):
        raise SystemExit(f"the loss is {loss}")
    peak = torch.cuda.max_memory_reserved() / MEBIBYTE if on_card else peak_memory_mb()
    print(json.dumps({"seconds": seconds, "peak_memory_mb": peak}))


if __name__ == "__main__":
    main()
