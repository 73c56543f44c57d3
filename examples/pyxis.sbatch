#!/bin/bash
# In a Pyxis and Enroot container, one rank per GPU. Submit from this folder:
#   enroot import -o train-gssr.sqsh podman://train-gssr && sbatch pyxis.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=10

export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_PORT=29500

container=(--container-image="${IMAGE:-$PWD/train-gssr.sqsh}" --container-mounts="$PWD:$PWD" --container-workdir="$PWD")
srun "${container[@]}" gssr profile --label example -- python3 train.py "$@"
status=$?
srun --nodes=1 --ntasks=1 --ntasks-per-node=1 "${container[@]}" gssr analyze -i "profile_out/$SLURM_JOB_ID" --report
exit $status
