#!/usr/bin/env bash
# cluster.sh COMMAND...: run a command beside three Ray nodes and an S3 server, and then end them all.
#
# Each is a machine with its own network, processes, host name, /tmp and home folder. They are joined by a bridge
# that has no route to anything else, and live in one process namespace that ends with the command. It needs
# Linux with user namespaces, iproute2, and `calibray` and SeaweedFS's `weed` on the PATH. Logs are kept in $TEST_CLUSTER.
#
# The command itself may call:
#   cluster.sh --start N [OPTION]...   boot machine N as a Ray node; with options, as a cluster of its own
#   cluster.sh --boot N COMMAND...     boot machine N to run that instead. /run is shared by all
#   cluster.sh --cut N                 cut its power, so that it falls silent without closing a connection
#   cluster.sh --on N COMMAND...       run a command on it
set -euo pipefail

SCRIPT=$(realpath "$0")
CHECKOUT=${SCRIPT%/tests/multinode/*}
NETWORK=10.77.0
STORE=9

boot() {
    local number=$1 && shift
    local name=machine$number
    ip netns add "$name"
    # With fixed hardware addresses, the others find a machine again as soon as it is back.
    ip link add "$name" type veth peer name eth0 address "02:00:00:00:00:0$number" netns "$name"
    ip link set "$name" master bridge up
    nsenter --net="/run/netns/$name" unshare --mount --uts --pid --fork --kill-child --mount-proc \
        "$SCRIPT" --booted "$number" "$@" >>"$TEST_CLUSTER/$name.log" 2>&1 </dev/null &
    echo $! >"$TEST_CLUSTER/$name.pid"
}

booted() {
    local number=$1 disk && shift
    hostname "machine$number"
    ip link set lo up
    ip address add "$NETWORK.$number/24" dev eth0
    ip link set eth0 up
    disk=$(mktemp -d "$TEST_CLUSTER/disk$number.XXXX")
    mkdir "$disk/home"
    # Programs that are installed below /tmp stay in sight.
    for installed in "$CHECKOUT" "$(dirname "$(command -v weed)")"; do
        if [[ $installed == /tmp/* ]]; then
            mkdir -p "$disk/${installed#/tmp/}"
            mount --bind "$installed" "$disk/${installed#/tmp/}"
        fi
    done
    mount --rbind "$disk" /tmp
    mount -t tmpfs tmpfs /dev/shm
    cd /tmp/home
    # This shell stays, as the machine's first process, to reap orphans.
    HOME=/tmp/home TMPDIR=/tmp "$@" &
    wait
}

first_process() {
    pgrep --parent "$(cat "$TEST_CLUSTER/machine$1.pid")"
}

start() {
    local number=$1 && shift
    (($#)) || set -- --address "$NETWORK.1:6379" --num-cpus 1
    : >"$TEST_CLUSTER/machine$number.log"
    boot "$number" calibray node --node-ip-address "$NETWORK.$number" --object-store-memory 300000000 "$@"
    until grep -q "Ray runtime started" "$TEST_CLUSTER/machine$number.log"; do
        sleep 0.5
        first_process "$number" >/dev/null || { cat "$TEST_CLUSTER/machine$number.log" >&2 && exit 1; }
    done
}

cut_power() {
    ip link delete "machine$1"
    kill -KILL "$(first_process "$1")"
    ip netns delete "machine$1"
}

start_store() {
    # The second key, whose secret is the first's, reaches only s3://lab/limited.
    cat >/run/keys.json <<EOF
{"identities": [
  {"name": "all", "actions": ["Admin"],
   "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]},
  {"name": "limited", "actions": ["Read:lab/limited/*", "Write:lab/limited/*", "List:lab/limited/*"],
   "credentials": [{"accessKey": "limited", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
EOF
    boot "$STORE" weed server -s3 -s3.config=/run/keys.json -dir=/tmp -ip="$NETWORK.$STORE" -master.telemetry=false \
        -master.volumeSizeLimitMB=200 -volume.max=30 -s3.port.iceberg=0
    until python - 2>"$TEST_CLUSTER/bucket.log" <<<"from pyarrow import fs
fs.S3FileSystem(endpoint_override='$AWS_ENDPOINT_URL', region='$AWS_REGION', allow_bucket_creation=True).create_dir('lab')"; do
        sleep 3
        first_process "$STORE" >/dev/null || { cat "$TEST_CLUSTER/machine$STORE.log" >&2 && exit 1; }
    done
}

isolated() {
    mount -t tmpfs tmpfs /run
    hostname laptop
    {
        echo "127.0.0.1 localhost"
        echo "$NETWORK.100 laptop"
        # Machines 7 and 8 cannot look up their own names, as many real ones cannot.
        for number in $(seq 6) "$STORE"; do echo "$NETWORK.$number machine$number"; done
    } >"$TEST_CLUSTER/hosts"
    echo "hosts: files" >"$TEST_CLUSTER/nsswitch.conf"
    mount --bind "$TEST_CLUSTER/hosts" /etc/hosts
    mount --bind "$TEST_CLUSTER/nsswitch.conf" /etc/nsswitch.conf
    ip link set lo up
    ip link add bridge address 02:00:00:00:01:00 type bridge
    ip address add "$NETWORK.100/24" dev bridge
    ip link set bridge up

    unset "${!RAY_@}" "${!AWS_@}" GLOO_SOCKET_IFNAME {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
    RAY_AUTH_TOKEN=$(secret) AWS_ACCESS_KEY_ID=$(secret) AWS_SECRET_ACCESS_KEY=$(secret)
    export RAY_AUTH_TOKEN AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY OMP_NUM_THREADS=1
    export AWS_ENDPOINT_URL=http://$NETWORK.$STORE:8333 AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
    start_store
    start 1 --head --num-cpus 1 --dashboard-host "$NETWORK.1"
    start 2
    start 3
    "$@"
}

secret() {
    od -An -N20 -tx1 /dev/urandom | tr -d ' \n'
}

case ${1:?usage: cluster.sh COMMAND...} in
--start) start "${@:2}" ;;
--boot) boot "${@:2}" ;;
--cut) cut_power "$2" ;;
--on) exec nsenter --target "$(first_process "$2")" --net --mount --uts --pid --wd env HOME=/tmp/home "${@:3}" ;;
--booted) booted "${@:2}" ;;
--isolated) isolated "${@:2}" ;;
*)
    command -v weed >/dev/null || { echo "cluster.sh: needs SeaweedFS's weed on the PATH" >&2 && exit 2; }
    TEST_CLUSTER=$(mktemp -d -t calibray-cluster.XXXX)
    export TEST_CLUSTER
    ((EUID == 0)) || as_root=--map-root-user
    # The machines' disks hold Ray's logs, which are worth keeping only after a failure.
    unshare ${as_root:+"$as_root"} --net --mount --uts --pid --fork --kill-child --mount-proc "$SCRIPT" --isolated "$@" ||
        { status=$? && echo "cluster.sh: the logs are in $TEST_CLUSTER" >&2 && exit $status; }
    rm -rf "$TEST_CLUSTER"
    ;;
esac
