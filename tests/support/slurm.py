"""A real Slurm for one shell script: nodes n1 and n2, with four GPUs each.

It runs in process and network namespaces of its own, so nothing can reach it and nothing outlives it.
"""

import socket

from tests.support.command import require, require_namespaces

NODES = ("n1", "n2")

START = """
set -e
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm's resolver wants an address besides 127.0.0.1
slurmctld
for node in n1 n2; do slurmd -N $node; done
tries=0
until [ "$(sinfo --noheader --states=idle --format=%D 2>/dev/null)" = 2 ]; do
    [ $((tries += 1)) -lt 300 ] || { tail slurm/*.log; exit 99; }
    sleep 0.1
done
# Quicker than sbatch --wait, which looks ever more rarely.
batch() { sbatch "$@"; while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done; }
"""

#: Sleeps from when every rank of the step is recording, so that a slow start shortens nothing.
NAP = """#!/bin/sh
recording() { ls profile_out/$SLURM_JOB_ID 2>/dev/null | grep -c ^step${SLURM_STEP_ID}_; }
until [ $(recording) -ge ${RANKS:-$SLURM_STEP_NUM_TASKS} ]; do sleep 0.1; done
exec sleep $1
"""


def configure(folder):
    host = socket.gethostname().split(".")[0]
    settings = {
        "ClusterName": "testing",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthType": "auth/none",
        "CredType": "cred/none",
        "GresTypes": "gpu",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "SlurmdParameters": "config_overrides",
        "KillWait": 10,
        "MailProg": "/bin/true",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder / "%n",
        **{f"{d}PidFile": folder / f"{name}.pid" for d, name in (("Slurmctld", "control"), ("Slurmd", "%n"))},
        **{f"{d}LogFile": folder / f"{name}.log" for d, name in (("Slurmctld", "control"), ("Slurmd", "%n"))},
    }
    lines = [f"{key}={value}" for key, value in settings.items()]
    resources = []
    for port, node in enumerate(NODES, 16818):
        lines.append(f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=8 Gres=gpu:4")
        resources.append(f"NodeName={node} Name=gpu Flags=nvidia_gpu_env File={folder}/{node}/gpu[0-3]")
        (folder / node).mkdir(parents=True)
        for index in range(4):
            (folder / node / f"gpu{index}").symlink_to("/dev/null")
    (folder / "slurm.conf").write_text("\n".join([*lines, "PartitionName=gpu Nodes=ALL Default=YES", ""]))
    (folder / "gres.conf").write_text("\n".join([*resources, ""]))


def cluster(shell):
    """A function that runs a script with the cluster up."""
    require("slurmctld", "slurmd", "srun", "ip")
    require_namespaces()
    configure(shell.folder / "slurm")
    (shell.folder / "nap").write_text(NAP)
    (shell.folder / "nap").chmod(0o755)
    isolated = ["unshare", "--pid", "--net", "--fork", "--kill-child", "--mount-proc"]
    env = {"SLURM_CONF": shell.folder / "slurm" / "slurm.conf"}
    return lambda script, **options: shell.run(*isolated, "bash", "-c", f"{START}\n{script}\nexit", env=env, **options)
