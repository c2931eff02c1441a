#!/bin/bash
# A job that outlasts the queue's time limit, and preemption, by requeueing itself:
#
#    sbatch examples/slurm.sbatch examples/resnet34.lua --data /data/imagenet --epochs 90
#
# SLURM signals the ranks five minutes before the limit. They save a checkpoint and exit with 75.
# A requeued job keeps its number, and so finds the checkpoint in the same --out.
#
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# Preemption sends SIGTERM to this shell too, which must live to requeue.
trap : TERM USR1

srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    "${DPTLUA:-./dptlua}" "$@" --out "runs/job-$SLURM_JOB_ID" --checkpoint-minutes 30
status=$?

if [[ $status == 75 ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
