"""The training jobs that are compared. To add one, add a row here and its model to peer_models."""

from dataclasses import dataclass, replace

FASHION_MNIST = "/usr/share/datasets/fashion-mnist"
FASHION_MNIST_IMAGES = 60_000


@dataclass(frozen=True)
class Job:
    name: str  # also the function in peer_models that builds the peer's model
    script: str  # dptlua's side, from the root of the repository
    size: int
    batch: int  # over all ranks
    trainable: int  # parameters; the peer refuses to run a model with another number
    steps: int = 2  # timed ones, enough to last some seconds
    classes: int = 1000
    flags: tuple[str, ...] = ()  # that make the script's job the peer's
    is_whole: bool = False  # an epoch of Fashion-MNIST and its validation, timed from launch to exit


def ready_made(name: str, **fields: int) -> Job:
    return Job(name, "bench/train.lua", flags=(f"--model={name}",), **fields)


JOBS = {
    job.name: job
    for job in [
        Job("resnet34", "examples/resnet34.lua", size=256, batch=32, trainable=21_804_328),
        ready_made("resnet50", size=224, batch=16, trainable=25_583_592),
        # Without dropout, which PyTorch draws slowly on a CPU.
        Job(
            "vit_b16",
            "examples/vit.lua",
            size=224,
            batch=8,
            trainable=86_567_656,
            flags=("--optimizer=adam", "--lr=1e-3", "--grad-accum-steps=1", "--dropout=0"),
        ),
        ready_made("cnn5", size=299, batch=32, trainable=910_922, steps=10, classes=10),
        ready_made("cnn", size=32, batch=64, trainable=156_074, steps=300, classes=10),
        Job(
            "default",
            "examples/resnet34.lua",
            size=28,
            batch=256,
            trainable=21_290_186,
            classes=10,
            is_whole=True,
        ),
    ]
}

GPU_JOB = replace(JOBS["resnet34"], batch=256)
GPU_JOBS = {job.name: job for job in [GPU_JOB, replace(JOBS["vit_b16"], batch=128)]}
