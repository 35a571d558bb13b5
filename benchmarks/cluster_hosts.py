"""A cluster on one Linux machine, for `cluster.py`: two hosts, a slow link, and Slurm.

Everything runs in network namespaces that are made here and have no route out, and is removed
afterwards.
"""

import contextlib
import os
import signal
import socket
import subprocess
import time

ADDRESSES = "10.77.0.1", "10.77.0.2"


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.2)
    return found


class Namespace:
    def __init__(self, stack, role):
        self.name, self._stack = f"planrl-{os.getpid()}-{role}", stack
        self.prefix = ["ip", "netns", "exec", self.name]
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        stack.callback(self._remove)
        self.ip("link set lo up")

    def ip(self, *lines):
        for line in lines:
            subprocess.run(["ip", "-n", self.name, *line.split()], check=True)

    def run(self, *command, **options):
        """Return what a command prints. If it fails, so does the trial."""
        done = subprocess.run(
            [*self.prefix, *map(str, command)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1200,
            **options,
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def serve(self, *command):
        """Start a daemon. Its input stays open, since some end when that does."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [*self.prefix, *map(str, command)], stdin=subprocess.PIPE, **quiet
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)

    def _remove(self):
        for process in subprocess.check_output(["ip", "netns", "pids", self.name]).split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process), signal.SIGKILL)
        subprocess.run(["ip", "netns", "delete", self.name], check=True)


def two_hosts(stack, folder, delay_ms=0):
    """Return the first of two hosts, and the mpiexec that puts a rank on each, over TCP.

    Frames cross two tap devices that VDE's wirefilter joins, since not every kernel has netem.
    """
    wire, hosts = Namespace(stack, "wire"), [Namespace(stack, address) for address in ADDRESSES]
    for number, (host, address) in enumerate(zip(hosts, ADDRESSES, strict=True)):
        bridge = f"bridge{number if delay_ms else 0}"
        wire.ip(f"link add bridge{number} up type bridge")
        wire.ip(f"link add port{number} type veth peer name eth0 netns {host.name}")
        wire.ip(f"link set port{number} master {bridge} up")
        host.ip(f"address add {address}/24 dev eth0", "link set eth0 up")
        if delay_ms:
            wire.ip(f"tuntap add tap{number} mode tap", f"link set tap{number} master {bridge} up")
    if delay_ms:
        hub = folder / f"hub-{delay_ms}"
        wire.serve("vde_switch", "--hub", "--tap", "tap0", "--sock", hub)
        wait_for((hub / "ctl").exists, "vde_switch")
        wire.serve("wirefilter", "-v", f"{hub}:tap://tap1", "-d", delay_ms)

    # This stands in for ssh. Open MPI tells hosts apart by their names.
    shell = folder / "remote-shell"
    shell.write_text(
        f'#!/bin/sh\nhost=$1; shift\nexec ip netns exec planrl-{os.getpid()}-"$host" '
        'unshare --uts sh -c "hostname second; $*"\n'
    )
    shell.chmod(0o755)
    options = {"plm_rsh_agent": shell, "pml": "ob1", "btl": "tcp,self", "if_base_do_not_resolve": 1}
    launcher = ["mpiexec.openmpi", "--host", ",".join(ADDRESSES), "--bind-to", "none"]
    return hosts[0], launcher + [word for pair in options.items() for word in ("--mca", *pair)]


def start_slurm(stack, host, folder):
    """Run a controller and one node of two cores on `host`, for the commands that follow."""
    name, key, munge = socket.gethostname(), folder / "munge.key", folder / "munge.socket"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    settings = f"""
        ClusterName=trial
        SlurmctldHost={name}({ADDRESSES[0]})
        SlurmUser=root
        AuthInfo=socket={munge},cred_expire=10
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        SlurmctldLogFile={folder}/slurmctld.log
        SlurmdLogFile={folder}/slurmd.log
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MailProg=/bin/true
        SlurmdParameters=config_overrides
        NodeName={name} NodeAddr={ADDRESSES[0]} CPUs=2
        PartitionName=all Nodes={name} Default=YES
    """
    (folder / "slurm.conf").write_text("\n".join(map(str.strip, settings.splitlines())))
    # No plugin here uses control groups, but version 2 would insist on making one.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "spool").mkdir()
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = [f"--{each}-file={folder}/munge.{each}" for each in ("key", "pid", "seed")]
    host.serve("munged", "--foreground", "--force", f"--socket={munge}", *files)
    wait_for(munge.exists, "munged")
    host.serve("slurmctld", "-D")
    host.serve("slurmd", "-D")
    wait_for(lambda: host.run("sinfo", "-ho", "%t").strip() == "idle", "the node")
