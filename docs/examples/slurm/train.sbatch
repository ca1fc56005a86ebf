#!/bin/bash
# sbatch --ntasks-per-node=8 --gpus-per-node=8 train.sbatch job.json
#
# Trains through as many allocations as it takes. Ask for a task for each of the
# plan's ranks, and add your site's partition and memory. Do not use
# --gpus-per-task, which hides the GPUs that NCCL must reach.
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
# Five minutes must cover writing the checkpoint.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Slurm 22.05's srun does not inherit the count of CPUs.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  sprun train --config "$1" --resume --save-every 30m
status=$?

# 75: the run has saved, and has steps left. A cancelled job does not get here,
# because Slurm's SIGTERM ends this script too.
if ((status == 75)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
