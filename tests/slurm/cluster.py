"""A real one-node Slurm in a scratch folder, listening on loopback only."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.lab import eventually, require

_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
# A requeued job rests for cred_expire, by default two minutes.
_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/controller
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=4000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=unforgiving Nodes=ALL PriorityTier=1 PreemptMode=CANCEL
PartitionName=graceful Nodes=ALL PriorityTier=1 PreemptMode=CANCEL GraceTime=600
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


class Cluster:
    def __init__(self):
        programs = ("munged", "slurmctld", "slurmd", "sbatch")
        require(all(shutil.which(name, path=_PATH) for name in programs), "Slurm and munge")
        # Slurm listens on the address of the machine's name.
        address = socket.gethostbyname(socket.gethostname())
        require(ipaddress.ip_address(address).is_loopback, "a host name that resolves to loopback")
        # A socket's path must be short, and open to all.
        self.folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.folder.chmod(0o755)
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self._daemons = []

    def start(self):
        folder = self.folder
        for name in ("controller", "spool"):
            (folder / name).mkdir()
        facts = {"host": socket.gethostname().split(".")[0], "user": getpass.getuser()}
        (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, ports=_free_ports(2), **facts))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self._daemon("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        eventually((folder / "munge.socket").exists)
        self._daemon("slurmctld", "-D")
        self._daemon("slurmd", "-D")
        eventually(lambda: self.call("sinfo", "-h", "-p", "main", "-o", "%t", check=False) == "idle")
        for daemon in self._daemons:
            for each in psutil.Process(daemon.pid).net_connections():
                assert ipaddress.ip_address(each.laddr.ip).is_loopback

    def call(self, *command, check=True, **options):
        env = {"PATH": _PATH, **self.env}
        done = subprocess.run([*map(str, command)], env=env, capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def field(self, job, name):
        return self.call("squeue", "-h", "-t", "all", "-j", job, "-O", f"{name}:500")

    def await_state(self, job, state):
        eventually(lambda: self.field(job, "State") == state, 120)

    def empty(self):
        if jobs := self.call("squeue", "-h", "-o", "%i").split():
            self.call("scancel", *jobs, check=False)
            eventually(lambda: not self.call("squeue", "-h"))

    def stop(self):
        """Call `empty` first: a job's processes would outlive the daemons."""
        for daemon in reversed(self._daemons):
            daemon.terminate()
            with suppress(subprocess.TimeoutExpired):
                daemon.wait(10)
            daemon.kill()
            daemon.wait()
        shutil.rmtree(self.folder)

    def _daemon(self, name, *args):
        with (self.folder / f"{name}.log").open("wb") as log:
            command = [shutil.which(name, path=_PATH), *args]
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._daemons.append(subprocess.Popen(command, env={"PATH": _PATH, **self.env}, **streams))


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]
