#!/usr/bin/env bash
# sbatch slurm.sbatch CONFIG OUT [rungway run options]
# Starts Ray on the allocation and runs one job. If Slurm pre-empts and requeues it, the run resumes.
# Activate an environment that has rungway first; it, CONFIG and OUT must be visible from every node.
#SBATCH --job-name=rungway
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=1
# CHANGE: the size of the job.
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=128G
#SBATCH --time=12:00:00
set -euo pipefail
config=$1 out=$2
shift 2

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address="${nodes[0]}:$port"
size=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9

# A head asks cloud metadata servers unless its home holds this file.
ray_home=$(mktemp -d)
echo '{}' >"$ray_home/ray_bootstrap_config.yaml"
PYTHONUSERBASE=$(python -m site --user-base || true)
export PYTHONUSERBASE RUNGWAY_REAL_HOME=$HOME
HOME=$ray_home ray start --block --head --port="$port" --include-dashboard=false "${size[@]}" &
timeout 300 bash -c "until ray health-check --address=$address 2>/dev/null; do sleep 2; done"

# One step for each node, so that losing a node ends only its own step. They join the run as they come up.
for node in "${nodes[@]:1}"; do
    srun --nodes=1 --ntasks=1 --nodelist="$node" ray start --block --address="$address" "${size[@]}" &
done

rungway run "$config" --out "$out" --address "$address" --wait 600 "$@"
