#!/bin/bash
# One torchrun, and one recording, per node. Submit from this folder: sbatch torchrun.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --time=10

export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_PORT=29500

# Single quotes, so that each node fills in its own number.
srun bash -c 'exec gssr profile --label example -- \
    torchrun --nnodes="$SLURM_NNODES" --node-rank="$SLURM_NODEID" --nproc-per-node="$SLURM_GPUS_ON_NODE" \
    --master-addr="$MASTER_ADDR" --master-port="$MASTER_PORT" train.py "$@"' - "$@"
status=$?
gssr analyze -i "profile_out/$SLURM_JOB_ID" --report
exit $status
