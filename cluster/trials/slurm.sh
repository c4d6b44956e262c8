#!/usr/bin/env bash
# The main job through cluster/tilestereo.sbatch, on Debian's SLURM: undisturbed, with a worker job
# cancelled, with the driver's job cancelled and submitted again, and with jobs that squeue hides; and a
# batch. It needs root.
if [ -z "${TRIAL_IS_ISOLATED:-}" ]; then
    for program in slurmctld slurmd sbatch munged ip; do
        command -v $program >/dev/null && continue
        echo "$program is missing: apt-get install slurmctld slurmd slurm-client munge iproute2" >&2
        exit 2
    done
    # Its own network has only loopback, and no daemon outlives it.
    TRIAL_IS_ISOLATED=1 exec unshare --net --uts --pid --fork --mount-proc --kill-child "$0"
fi
source "$(dirname "$0")/common.sh"

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # SLURM resolves no name while 127.0.0.1 is the only address

mkdir state spool
export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=trial Nodes=localhost Default=YES State=UP
CONF
echo CgroupPlugin=cgroup/v1 >cgroup.conf
mungekey --create --keyfile munge.key
munged --foreground --force --key-file munge.key --socket "$work/munge.socket" \
    --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" >munge.log 2>&1 &
wait_until test -S munge.socket
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &

match_locally 12

# Edits the lines that a user edits, and prints the job's number.
submit() {
    sed -e "s/^job=(.*)/job=($1 ${options[*]})/" -e "s/^worker_jobs=4/worker_jobs=$2/" \
        -e "s/^cores=16/cores=$3/" -e 's/^memory=32GiB/memory=2GiB/' -e 's/^interface=None/interface=lo/' \
        "$cluster/tilestereo.sbatch" | sbatch --parsable
}
match="match left.tif right.tif"
queue_is_empty() { [ -z "$(squeue --noheader)" ]; }
is_solving() { compgen -G "$1/.scratch/*/solve-left/boundary/*/row-4/[0-9]*"; }

echo "== undisturbed"
job=$(submit "$match plain.zarr" 2 1)
wait_until queue_is_empty
cat "slurm-$job.out"
grep -q 'listens at tls://' "slurm-$job.out"
same_bits plain.zarr

echo "== the only worker job, with two workers, is cancelled"
job=$(submit "$match worker.zarr" 1 2)
wait_until is_solving worker.zarr
scancel --name tilestereo-worker
wait_until queue_is_empty
grep 'worker' "slurm-$job.out"
grep -q 'has gone' "slurm-$job.out"
same_bits worker.zarr

echo "== the driver's job is cancelled and submitted again"
job=$(submit "$match driver.zarr" 2 1)
wait_until is_solving driver.zarr
scancel "$job"
wait_until queue_is_empty
tail -n 1 "slurm-$job.out"
tilestereo info driver.zarr | grep 'complete: false'
submit "$match driver.zarr" 2 1 >/dev/null
wait_until queue_is_empty
tilestereo info driver.zarr | grep 'tile_solves_reused: [1-9]'
same_bits driver.zarr

echo "== the user's settings hide the worker job from squeue and scancel, and it starts late"
job=$(SQUEUE_PARTITION=other SCANCEL_PARTITION=other DASK_JOBQUEUE__SLURM__JOB_SCRIPT_PROLOGUE="['sleep 12']" \
    submit "$match hidden.zarr" 1 1)
wait_until queue_is_empty
[ "$(grep -c 'submitted worker job' "slurm-$job.out")" = 1 ]
same_bits hidden.zarr

echo "== a batch"
printf 'name,left,right\none,left.tif,right.tif\n' >pairs.csv
submit "batch pairs.csv results" 2 1 >/dev/null
wait_until queue_is_empty
same_bits results/one.zarr

if compgen -G '.tilestereo-*' || grep Traceback slurm-*.out; then
    echo "a key or a traceback was left behind" >&2
    exit 1
fi
