"""A real Slurm on this machine: a login host and two nodes, each in Linux namespaces of its own.

The hosts share this machine's files except /tmp and /run. Their network is one bridge with no route out.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from rungway.scripts.benchmarks.testbed import wait_until

NODES = ("n1", "n2")
NUMBERS = {"n1": 1, "n2": 2, "login": 3}
PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "ip", "unshare", "nsenter")

# Its arguments are the host's name, the cluster's folder, and folders under /tmp that must stay in sight.
BOOT = """
set -eu
name=$1 cluster=$2 disk=$2/$1
shift 2
hostname "$name"
mount --bind "$cluster/hosts" /etc/hosts
mount --bind /dev/null /etc/resolv.conf
mount -t tmpfs -o mode=755 none /run
mkdir /run/munge
for kept in "$@"; do
    mkdir -p "$disk$kept"
    mount --bind "$kept" "$disk$kept"
done
mount --rbind "$disk/tmp" /tmp
ip link set lo up
munged --force --key-file="$cluster/munge.key" --log-file="$disk/munge.log" --seed-file="$disk/munge.seed"
echo up
cat >/dev/null  # the host lasts until its input is closed, so it cannot outlive the tests
true
"""
SETTINGS = """
ClusterName=rungway
SlurmctldHost=login
SlurmUser=root
StateSaveLocation={folder}/login
SlurmctldLogFile={folder}/login/slurm.log
SlurmdSpoolDir={folder}/%n/spool
SlurmdLogFile={folder}/%n/slurm.log
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
# A requeued job waits this many seconds, in place of two minutes.
AuthInfo=cred_expire=15
SchedulerParameters=sched_interval=2,batch_sched_delay=0
GresTypes=gpu
NodeName=n1,n2 CPUs=2 RealMemory=8192 Gres=gpu:1
PartitionName=main Nodes=n1,n2 Default=YES
"""


def unavailable():
    """Why the cluster cannot run here, if it cannot."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "needs root on Linux"
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"needs {', '.join(missing)}: apt-get install slurmctld slurmd slurm-client munge iproute2"
    if subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True).returncode:
        return "needs permission to create namespaces"
    return None


class Host:
    def __init__(self, name, folder):
        self.name, self.tmp = name, folder / name / "tmp"
        self.tmp.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            # How NumPy computes must be as for the local run that the output is compared with.
            **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        needed = (folder, Path(__file__).parents[1], Path(sys.prefix), Path(sys.base_prefix))
        self._kept = {Path(*path.parts[:3]) for path in needed if path.is_relative_to("/tmp")}
        namespaces = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc"]
        command = [*namespaces, "bash", "-c", BOOT, "boot", name, folder, *self._kept]
        self._parent = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self._parent.stdout.readline() == "up\n", f"{name} did not start"
        (self.init,) = self._parent.children()

    def start(self, *command, environment=None, **options):
        entered = ["nsenter", f"--target={self.init.pid}", "--net", "--uts", "--mount", "--pid", *map(str, command)]
        return psutil.Popen(entered, env=self.environment | (environment or {}), text=True, **options)

    def run(self, *command, **options):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output.strip()

    def processes(self, name=""):
        """Those that are alive here and whose names start with this."""
        namespace, found = Path(f"/proc/{self.init.pid}/ns/pid").readlink(), []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == namespace and process.name().startswith(name):
                    found.append(process)
        return found

    def temporary_files(self):
        return {path.name for path in self.tmp.iterdir()} - {path.name for path in self._kept}

    def power_off(self):
        """Linux kills every process of a namespace when its first one ends."""
        if self._parent.poll() is None:
            self._parent.communicate()


class SlurmCluster:
    def __init__(self, folder):
        self.folder, self.hosts = folder, {}

    def __enter__(self):
        addresses = "".join(f"10.0.0.{number} {name}\n" for name, number in NUMBERS.items())
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{addresses}")
        (self.folder / "slurm.conf").write_text(SETTINGS.format(folder=self.folder))
        (self.folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")  # any device will do to declare a GPU
        subprocess.run(["mungekey", "--keyfile", self.folder / "munge.key"], check=True)
        try:
            self.login = self.hosts["login"] = Host("login", self.folder)
            self.login.run("ip", "link", "add", "name", "switch", "address", _mac("login"), "up", "type", "bridge")
            self.login.run("ip", "address", "add", f"10.0.0.{NUMBERS['login']}/24", "dev", "switch")
            self.login.run("slurmctld")
            for name in NODES:
                self.boot(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_error):
        for host in self.hosts.values():
            host.power_off()

    def boot(self, name):
        host = self.hosts[name] = Host(name, self.folder)
        near = [self._port(name), "netns", str(self.login.init.pid)]
        far = ["eth0", "address", _mac(name), "netns", str(host.init.pid)]
        subprocess.run(["ip", "link", "add", *near, "type", "veth", "peer", "name", *far], check=True)
        self.login.run("ip", "link", "set", self._port(name), "master", "switch", "up")
        host.run("ip", "address", "add", f"10.0.0.{NUMBERS[name]}/24", "dev", "eth0")
        host.run("ip", "link", "set", "eth0", "up")
        host.run("slurmd", "-b")
        assert wait_until(lambda: self.login.run("sinfo", "-h", "-n", name, "-o", "%t") in ("idle", "mix"))

    def lose(self, name):
        """Slurm is told at once, since it would take five minutes to notice."""
        self.hosts[name].power_off()
        self.login.run("scontrol", "update", f"nodename={name}", "state=down", "reason=lost")

    def set_link(self, name, state):
        self.login.run("ip", "link", "set", self._port(name), state)

    def job(self, number):
        """What Slurm says of a job, such as JobState, ExitCode and Restarts."""
        words = self.login.run("scontrol", "--oneliner", "show", "job", number).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def _port(self, name):
        return f"port{self.hosts[name].init.pid}"


def _mac(name):
    """Fixed, so that a host that comes back is reached at once."""
    return f"02:00:00:00:00:{NUMBERS[name]:02}"
