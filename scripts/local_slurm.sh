#!/bin/bash
# A one-node SLURM on loopback, for tests. It has its own key, ports and files, and ignores /etc/slurm.
#
#   apt-get install --no-install-recommends slurmctld slurmd slurm-client munge
#   scripts/local_slurm.sh start|stop      as root
set -euo pipefail

folder=/run/mmcl-slurm
export SLURM_CONF=$folder/slurm.conf

fail() {
    echo "error: $1" >&2
    exit 1
}

# The pid in a daemon's file, unless another program has that pid by now.
pid_of() {
    local pid
    pid=$(cat "$folder/$1.pid" 2>/dev/null) && grep -qs "^$pid ($1) [^Z]" "/proc/$pid/stat" && echo "$pid"
}

within_a_minute() {
    for _ in {1..300}; do
        "$@" && return
        sleep 0.2
    done
    return 1
}

is_up() { [[ $(sinfo --noheader --partition=main --format=%t 2>/dev/null) =~ ^(idle|mix|alloc)$ ]]; }
is_drained() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }
has_ended() { ! pid_of "$1" >/dev/null; }

start() {
    local host address
    host=$(hostname --short)
    # With NoInAddrAny the daemons listen only on the address of the host's name.
    address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}') || true
    [[ $address == 127.* ]] || fail "$(hostname) does not resolve to loopback. Map it to 127.0.0.1 in /etc/hosts."
    stop
    install -d -m 755 $folder $folder/{state,spool}
    cat >"$SLURM_CONF" <<CONF
ClusterName=mmcl-local
SlurmctldHost=$host($address)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A requeued job waits until its old credential has expired.
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
EnforcePartLimits=ALL
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
# The same node on every machine, whatever its hardware.
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=$address CPUs=2 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES GraceTime=30
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
    mungekey --create --keyfile=$folder/munge.key
    munged --key-file=$folder/munge.key --socket=$folder/munge.socket --pid-file=$folder/munged.pid \
        --log-file=$folder/munged.log --seed-file=$folder/munged.seed
    slurmctld
    slurmd
    within_a_minute is_up || fail "SLURM did not start. See the logs in $folder."
    echo "SLURM is up. To use it: export SLURM_CONF=$SLURM_CONF"
}

stop() {
    local daemon pid
    if ! has_ended slurmctld; then
        scancel --partition=main || true
        scancel --partition=urgent || true
        within_a_minute is_drained || true
    fi
    for daemon in slurmd slurmctld munged; do
        if pid=$(pid_of $daemon); then
            kill "$pid"
            within_a_minute has_ended $daemon || fail "$daemon (pid $pid) did not stop."
        fi
    done
    rm -rf $folder
}

[[ ${1:-} =~ ^(start|stop)$ ]] || fail "usage: $0 start|stop"
[[ $EUID == 0 ]] || fail "Run this as root."
unset SLURM_CLUSTERS # it would send the commands above to another cluster
"$1"
