#!/bin/bash
# In the image of containers/Containerfile, which every node must have. One rank per GPU.
# Submit from this folder: sbatch podman.sbatch
# For Docker, write --gpus all for --device, and add --user "$(id -u)".
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=10

export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_PORT=29500

image=${IMAGE:-train-gssr}
here=(--rm --volume "$PWD:$PWD" --workdir "$PWD")
# A container inherits no variables, and gssr needs those that Slurm sets for each task.
srun bash -c 'exec podman run $(compgen -e | grep -E "^(SLURM|MASTER_|CUDA_VISIBLE)" | sed "s/^/--env=/") "$@"' - \
    --device nvidia.com/gpu=all --network host --ipc host "${here[@]}" "$image" \
    gssr profile --label example -- python3 train.py "$@"
status=$?
podman run "${here[@]}" "$image" gssr analyze -i "profile_out/$SLURM_JOB_ID" --report
exit $status
