#!/bin/bash
# In the image of containers/gssr.def, one rank per GPU. Submit from this folder: sbatch apptainer.sbatch
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=10

export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_PORT=29500

image=${IMAGE:-train-gssr.sif}
# No --cleanenv or --containall: gssr takes the job and the rank from Slurm's variables.
srun apptainer exec --nv --bind "$PWD" "$image" gssr profile --label example -- python3 train.py "$@"
status=$?
apptainer exec --bind "$PWD" "$image" gssr analyze -i "profile_out/$SLURM_JOB_ID" --report
exit $status
