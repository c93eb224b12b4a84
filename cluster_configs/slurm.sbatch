#!/usr/bin/env bash
# sbatch [SBATCH OPTION]... cluster_configs/slurm.sbatch JOB [--set KEY=VALUE]... [--out DIR]
#
# Starts a Ray node on each machine of the allocation, and runs the job on them. Submit it with calibray's
# environment active, from a folder that every machine sees. Shortly before its time limit it stops the job and
# requeues itself, up to $CALIBRAY_REQUEUES times (default 20), and the job goes on from its checkpoints.
#
#SBATCH --job-name=calibray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gres=gpu:4
#SBATCH --mem-per-cpu=4G
#SBATCH --time=12:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

# Whoever has the token can run code as you, so it stays in this job's environment.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
# Other jobs may share these machines.
port=$((20000 + SLURM_JOB_ID % 10000))
scratch=/tmp/calibray-$SLURM_JOB_ID
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
log=calibray-$SLURM_JOB_ID-nodes.log
steps=()

clean_up() {
    kill $job "${steps[@]}" 2>/dev/null || true
    wait
    srun --overlap rm -rf "$scratch" || true
}

# start COUNT PLACE OPTION...: start Ray on that many more machines, and wait until they have joined.
started=0
start() {
    TMPDIR=$scratch srun --nodes="$1" --ntasks="$1" "$2" --cpus-per-task="$SLURM_CPUS_PER_TASK" --no-kill \
        --kill-on-bad-exit=0 --wait=0 --label calibray node "${@:3}" --temp-dir="$scratch" \
        --num-cpus="$SLURM_CPUS_PER_TASK" --object-store-memory=$((SLURM_CPUS_PER_TASK << 29)) \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 >>"$log" 2>&1 &
    steps+=($!)
    started=$((started + $1))
    local deadline=$((SECONDS + 600))
    until (($(grep -c "Ray runtime started" "$log") >= started)); do
        if ! kill -0 $! 2>/dev/null || ((SECONDS > deadline)); then
            echo "error: a Ray node did not start; see $log" >&2
            exit 1
        fi
        sleep 1
    done
}

# The job is stopped first, so that it gives up its folder's lock while there is time.
requeue() {
    kill "$job" 2>/dev/null || true
    local status=0
    [[ -z $job ]] || wait "$job" || status=$?
    if [[ $job ]] && ((status == 0)); then
        exit 0
    elif ((${SLURM_RESTART_COUNT:-0} >= ${CALIBRAY_REQUEUES:-20})); then
        echo "error: the time limit is reached, and the requeues are used up; the same command goes on" >&2
        exit 1
    fi
    trap - EXIT
    clean_up
    echo "the time limit is near, so job $SLURM_JOB_ID is requeued" >&2
    scontrol requeue "$SLURM_JOB_ID"
    exit
}

job=
trap clean_up EXIT
trap requeue USR1
: >"$log"
srun rm -rf "$scratch"
srun mkdir --mode=700 "$scratch"
start 1 --nodelist="$head" --head --port="$port" --include-dashboard=false
if ((SLURM_JOB_NUM_NODES > 1)); then
    start $((SLURM_JOB_NUM_NODES - 1)) --exclude="$head" --address="$head:$port"
fi
# Bash runs no trap while it waits for a command in the foreground.
calibray run "$@" --address="$head:$port" &
job=$!
wait "$job"
