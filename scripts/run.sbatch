#!/bin/bash
# One run that survives time limits and pre-emption, without submitit. With the environment activated:
#
#   sbatch scripts/run.sbatch method=er dataset=cifar100 run_dir=outputs/er-cifar100
#
#SBATCH --job-name=mmcl
#SBATCH --time=4:00:00
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
##SBATCH --gpus-per-node=1
#SBATCH --signal=USR1@90
#SBATCH --requeue
#SBATCH --open-mode=append

most_restarts=20
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

# A fixed run_dir, so that the job resumes even if the source is edited meanwhile. One among the arguments wins.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" mmcl-run "run_dir=outputs/slurm-$SLURM_JOB_ID" "$@"
status=$?

# On USR1 (138) and TERM (143) the run has checkpointed. If the job is no longer RUNNING, SLURM has already
# cancelled or requeued it.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
if ((status == 138 || status == 143)) && ((${SLURM_RESTART_COUNT:-0} < most_restarts)) &&
    [[ $(squeue --noheader --format=%T --jobs="$job") == RUNNING ]]; then
    scontrol requeue "$job"
fi
exit $status
