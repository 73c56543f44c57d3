"""Images built by the recipes in containers/, on the bare Debian in GSSR_TEST_ROOTFS.

Builds have no network; pip finds gssr's dependencies in a mounted folder.
"""

import fcntl
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import require, require_namespaces

ROOT = Path(__file__).parents[2]
#: Settings that also work where the tests themselves run in a container.
PODMAN = """
[containers]
netns = "host"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{folder}/tmp"
"""
STORAGE = '[storage]\ndriver = "vfs"\ngraphroot = "{folder}/storage"\nrunroot = "{folder}/run"\n'
JOB = """
import glob, os, sys, time
import gssr

with gssr.phase("train"):
    # Until every rank records, so that a slow start shortens nothing.
    while len(glob.glob("profile_out/*/*.h5")) < int(os.environ.get("SLURM_NTASKS", 1)):
        time.sleep(0.1)
    for step in range(20):
        time.sleep(0.1)
        gssr.step()
        gssr.log(loss=1 / (step + 1))
print("parent", os.getppid())
sys.exit(int(sys.argv[1]) if sys.argv[1:] else 0)
"""


class Images:
    """Each is built once, by whichever of pytest's workers first needs it."""

    def __init__(self, folder, rootfs):
        self.folder, self._rootfs = folder, rootfs
        self.env = {
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
            "APPTAINER_CACHEDIR": f"{folder}/cache",
            "APPTAINER_CONFIGDIR": f"{folder}/settings",
        }
        self._once("settings", self._configure)

    def _once(self, name, make):
        with open(self.folder / f"{name}.lock", "a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.fstat(lock.fileno()).st_size:
                make()
                lock.write("made")

    def _run(self, script):
        done = subprocess.run(["bash", "-ec", script], cwd=ROOT, env=os.environ | self.env, capture_output=True)
        assert not done.returncode, (done.stdout + done.stderr).decode()[-3000:]

    def _configure(self):
        Path(self.env["CONTAINERS_CONF"]).write_text(PODMAN.format(folder=self.folder))
        Path(self.env["CONTAINERS_STORAGE_CONF"]).write_text(STORAGE.format(folder=self.folder))
        version = (self._rootfs / "usr/bin/python3").readlink().name.removeprefix("python")
        self._run(f"""
            {sys.executable} -m pip download --quiet --only-binary :all: --python-version {version} \
                --dest {self.folder}/wheels setuptools '.[live]'
            cp -a {shlex.quote(str(self._rootfs))} {self.folder}/base
            cd {self.folder}/base
            rm -rf dev/* usr/share/fonts var/cache/apt var/lib/apt
            chown -hR 0:0 .  # a user namespace can copy neither devices nor other owners
            mkdir wheels
            printf '[global]\\nno-index = true\\nfind-links = /wheels\\n' > etc/pip.conf
            """)

    def base(self):
        require("podman", "runc")
        self._once("base", lambda: self._run(f"tar -C {self.folder}/base -c . | podman import - base"))
        return "base"

    def podman(self, name="train-gssr", recipe="containers/Containerfile"):
        options = f"--isolation chroot --pull=never --layers=false --volume {self.folder}/wheels:/wheels:ro"
        build = f"unshare --net podman build {options} -f {recipe} --build-arg BASE={self.base()} -t {name} ."
        self._once(name, lambda: self._run(build))
        return name

    def apptainer(self):
        """Built in a user namespace, as on a cluster. It is a folder, as a .sif file needs FUSE or a loop device."""
        require("apptainer")
        image = self.folder / "train-gssr"
        base = f"--build-arg BOOTSTRAP=localimage --build-arg BASE={self.folder}/base"
        build = f"apptainer build --sandbox --bind {self.folder}/wheels:/wheels {base} {image} containers/gssr.def"
        self._once("apptainer", lambda: self._run(f"unshare --net --map-root-user {build}"))
        return str(image)


@pytest.fixture
def images(shell, tmp_path_factory):
    if not (rootfs := os.environ.get("GSSR_TEST_ROOTFS")):
        pytest.skip("needs a root file system in GSSR_TEST_ROOTFS; see CONTRIBUTING.md")
    require_namespaces()
    shared = tmp_path_factory.getbasetemp()
    folder = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "images"
    folder.mkdir(exist_ok=True)
    images = Images(folder, Path(rootfs).absolute())
    shell.env |= images.env
    return images


@pytest.fixture
def gpus(shell, driver, builds):
    """The mounts and variables that bring the stand-in driver into a container, and a job to run there."""
    (shell.folder / "train.py").write_text(JOB)
    shell.folder.chmod(0o777)
    return {"library": builds / "nvml", "env": {"LD_LIBRARY_PATH": "/driver", "STANDIN_CONFIG": driver.config.name}}


@pytest.fixture
def device_specification(gpus):
    """What NVIDIA's container toolkit would write for Podman."""
    mount = {"hostPath": str(gpus["library"]), "containerPath": "/driver", "options": ["ro", "bind"]}
    edits = {"mounts": [mount], "env": [f"{name}={value}" for name, value in gpus["env"].items()]}
    devices = [{"name": "all", "containerEdits": edits}]
    return json.dumps({"cdiVersion": "0.3.0", "kind": "nvidia.com/gpu", "devices": devices})
