#!/bin/bash
# An MPI program, one rank per GPU: sbatch mpi.sbatch ./solver input.dat
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=10

# `srun --mpi=list` shows what the site has. mpirun takes the same place as srun.
srun --mpi="${SLURM_MPI_TYPE:-pmi2}" gssr profile --label example -- "${@:?name the MPI program}"
status=$?
gssr analyze -i "profile_out/$SLURM_JOB_ID" --report
exit $status
