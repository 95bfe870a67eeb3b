#!/usr/bin/env bash
# sbatch slurm.sbatch CONFIG OUT [rungway run options]
# Starts Ray on the allocation and runs one job, whose exit code is rungway's. If Slurm requeues it, the run resumes.
# It goes on without a lost node, unless that is the first; then it is requeued.
# Activate an environment that has rungway first; it, CONFIG and OUT must be visible from every node.
#SBATCH --job-name=rungway
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=1
# CHANGE: the size of the job.
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=128G
#SBATCH --time=12:00:00
set -euo pipefail
config=${1:?give CONFIG and OUT} out=${2:?give CONFIG and OUT}
shift 2

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0 # Ray would use up the 30 seconds between Slurm's SIGTERM and SIGKILL

# Run once on each node. Ray gets the job's share of it, free ports, and folders that are removed at the end.
prepare_node() {
    ray_folder=$(mktemp -d /tmp/ray.XXXXXX) # a long TMPDIR would leave no room for the names of its sockets
    scratch=$(mktemp -d)
    trap 'rm -rf "$ray_folder" "$scratch"' EXIT
    trap 'exit 143' TERM # with a trap, bash waits for its command, so rungway has time to let go of OUT
    # `timeout 0` sets no limit, but kills a Ray that is slow to obey SIGTERM before Slurm kills this shell too.
    ray_start=(env TMPDIR="$scratch" timeout --kill-after=10 0 ray start --block --temp-dir="$ray_folder"
        --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --object-store-memory=$((200 << 20))
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
    local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}
    if ((megabytes)); then ray_start+=(--memory=$((megabytes << 20))); fi
}

# Ray exits on a node that was cut off for long enough to be given up. Started again, it rejoins the run.
join() {
    prepare_node
    until "${ray_start[@]}" --address="$1:$2"; do
        sleep 10
        # With --no-kill, Slurm can leave a job running that has lost its first node, and the run with it.
        if left=$(squeue -h -j "$SLURM_JOB_ID" -o %N) && ! scontrol show hostnames "$left" | grep -qxF "$1"; then
            scontrol requeue "$SLURM_JOB_ID"
        fi
    done
}

prepare_node
echo '{}' >"$ray_folder/ray_bootstrap_config.yaml" # a head asks cloud metadata servers unless its home holds this
PYTHONUSERBASE=$(python -m site --user-base || true)
export PYTHONUSERBASE RUNGWAY_REAL_HOME=$HOME
HOME=$ray_folder "${ray_start[@]}" --head --port="$port" --ray-client-server-port=$((port - 10000)) \
    --include-dashboard=false &
head=$!
trap 'kill "$head" 2>/dev/null && wait "$head" || true; rm -rf "$ray_folder" "$scratch"' EXIT
until [[ -e $ray_folder/ray_current_cluster ]]; do
    kill -0 "$head" # ends the job if the head could not start
    if ((SECONDS > 300)); then
        echo "Ray's head has not started after 300 seconds" >&2
        exit 1
    fi
    sleep 1
done

# One step for each other node, so that losing a node ends only its own step. They join the run as they come up.
for node in "${nodes[@]:1}"; do
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$node" \
        bash -ec "$(declare -f prepare_node join); join ${nodes[0]} $port" &
done

TMPDIR=$scratch rungway run "$config" --out "$out" --address "${nodes[0]}:$port" --wait 600 "$@"
