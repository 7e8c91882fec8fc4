#!/bin/bash
# One sweep on eight GPUs of two nodes: `sbatch examples/sweep.slurm CONFIG DIR`, with DIR on a shared file system.
# The tasks of a node divide its GPUs among them, so any number of tasks up to four uses them all.
# If the job is stopped, submit it again and it carries on.
#SBATCH --job-name=jaxmf
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --time=01:00:00

srun jaxmf sweep "$1" --out "$2" --distributed
