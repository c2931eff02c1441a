"""The training jobs that are compared. To add one, add a row here and its model to peer_models."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Job:
    name: str  # also the function in peer_models that builds the peer's model
    script: str  # dptlua's side, from the root of the repository
    size: int
    batch: int  # over all ranks
    trainable: int  # parameters; the peer refuses to run a model with another number
    classes: int = 1000
    flags: tuple[str, ...] = ()  # that make the script's job the peer's


JOBS = {
    job.name: job
    for job in [
        Job("resnet34", "examples/resnet34.lua", size=256, batch=32, trainable=21_804_328),
        # Without dropout, which PyTorch draws slowly on a CPU.
        Job(
            "vit_b16",
            "examples/vit.lua",
            size=224,
            batch=8,
            trainable=86_567_656,
            flags=("--optimizer=adam", "--lr=1e-3", "--grad-accum-steps=1", "--dropout=0"),
        ),
    ]
}

GPU_JOB = replace(JOBS["resnet34"], batch=256)
