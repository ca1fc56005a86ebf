"""A private Slurm: its controller on the login host, and a daemon on each node."""

import os
import re

from cluster.hosts import LOGIN, NODES, wait_until

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={login}
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurmd-%n
SlurmdPidFile=/run/slurmd-%n.pid
TmpFS=/run/tmp/%n
MailProg=/bin/true
# A requeued job waits until its credential has expired.
AuthInfo=socket=/run/munge.socket,cred_expire=10
MessageTimeout=60
SchedulerParameters=sched_interval=1,batch_sched_delay=0
# These need no control groups, which belong to the whole machine.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={nodes} CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, hosts):
        self.hosts = hosts
        configuration, key = hosts.work.path("slurm.conf"), hosts.work.path("key")
        configuration.write_text(
            CONFIGURATION.format(login=LOGIN, nodes=",".join(NODES))
        )
        hosts.environment["SLURM_CONF"] = str(configuration)
        # slurmd will not start without a kind of control group to name.
        configuration.with_name("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        key.touch(0o600)
        key.write_bytes(os.urandom(128))

        munge = hosts.start(
            *("munged", "--foreground", f"--key-file={key}"),
            *(f"--{name}=/run/munge.{name}" for name in ("socket", "pid-file")),
            "--seed-file=/run/munge.seed",
        )
        wait_until(lambda: "Created 2 work" in munge.output, lambda: munge.output)
        daemons = [hosts.start("slurmctld", "-D")]
        daemons += [hosts.start("slurmd", "-D", host=node) for node in NODES]
        wait_until(
            lambda: hosts.run("sinfo", "-hNo", "%t").split() == ["idle"] * len(NODES),
            lambda: "".join(daemon.output for daemon in daemons),
        )

    def submit(self, *words):
        return self.hosts.run("sbatch", "--parsable", *words).strip()

    def show(self, job):
        text = self.hosts.run("scontrol", "show", "job", job)
        return dict(re.findall(r"(\S+?)=(\S*)", text))
