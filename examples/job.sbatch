#!/bin/bash
# One rank per GPU. Submit from this folder: sbatch job.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=10

export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_PORT=29500

srun gssr profile --label example -- python train.py "$@"
status=$?
gssr analyze -i "profile_out/$SLURM_JOB_ID" --report
exit $status
