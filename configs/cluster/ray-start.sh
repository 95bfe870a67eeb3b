#!/usr/bin/env bash
# On one machine:   bash ray-start.sh head
# On each other:    bash ray-start.sh worker HEAD_ADDRESS
# Every machine needs rungway's dependencies and the same RAY_AUTH_TOKEN, as does whoever submits.
# Ray's traffic is not encrypted, so the Jobs API listens on the head's loopback. Reach it with
#   ssh -L 8265:127.0.0.1:8265 HEAD
set -euo pipefail
: "${RAY_AUTH_TOKEN:?set it to one secret on every machine, such as the output of: openssl rand -hex 32}"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9

case ${1:-} in
head)
    # A head asks cloud metadata servers unless its home holds this file.
    ray_home=${XDG_CACHE_HOME:-$HOME/.cache}/rungway/ray-home
    mkdir -p "$ray_home"
    echo '{}' >"$ray_home/ray_bootstrap_config.yaml"
    PYTHONUSERBASE=$(python -m site --user-base || true)
    export PYTHONUSERBASE RUNGWAY_REAL_HOME=$HOME
    HOME=$ray_home exec ray start --block --head --port=6379 --dashboard-host=127.0.0.1 "${@:2}"
    ;;
worker)
    exec ray start --block --address="${2:?give the address of the head}:6379" "${@:3}"
    ;;
*)
    echo "usage: ray-start.sh head | worker HEAD_ADDRESS" >&2
    exit 2
    ;;
esac
