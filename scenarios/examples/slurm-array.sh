#!/bin/sh
# Splits a run among identical nodes, one shard for each task of a Slurm job array.
#
#     job=$(sbatch --parsable --array=1-4 slurm-array.sh SCENARIO [OPTIONS OF vbench run])
#     sbatch --dependency="afterany:$job" --wrap "vbench report results/$job/* --out results/$job-merged"
#
# Each task measures the node that it runs on, so it needs that node to itself. The working
# directory must be shared among the nodes.
#SBATCH --job-name=vbench
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --mem=0
# Time to restore the node before Slurm's own SIGKILL.
#SBATCH --signal=B:TERM@120
set -eu
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
out=results/$SLURM_ARRAY_JOB_ID/shard-$shard

# A task that was requeued goes on where it stopped.
[ ! -e "$out/run.json" ] || exec vbench resume "$out"
exec vbench run "$@" --shard "$shard/$SLURM_ARRAY_TASK_COUNT" --seed "$SLURM_ARRAY_JOB_ID" --out "$out"
