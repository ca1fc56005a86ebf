import os
import shutil
import subprocess
from contextlib import closing

import pytest

pytest.register_assert_rewrite("cluster.hosts", "cluster.launchers", "cluster.slurm")

from cluster.hosts import NAMESPACES, PATH, Hosts  # noqa: E402
from cluster.launchers import Mpirun, Srun  # noqa: E402
from cluster.slurm import Slurm  # noqa: E402


def require(package, *programs):
    for program in programs:
        if not shutil.which(program, path=PATH):
            pytest.skip(f"there is no {program}; install {package}")


@pytest.fixture
def hosts(work):
    if os.geteuid():
        pytest.skip("only root can make hosts out of namespaces")
    require("iproute2", "ip")
    require("util-linux", "unshare", "nsenter", "setsid")
    trial = subprocess.run(["unshare", *NAMESPACES, "true"], capture_output=True)
    if trial.returncode:
        pytest.skip(f"namespaces are not allowed here: {trial.stderr.decode()}")
    with closing(Hosts(work)) as made:
        yield made


@pytest.fixture
def slurm(hosts):
    require("slurm-wlm", "slurmctld", "slurmd", "srun", "munged")
    made = Slurm(hosts)
    if "pmix_v" not in hosts.run("srun", "--mpi=list"):
        pytest.skip("Slurm cannot load PMIx; install libpmix-dev")
    return made


@pytest.fixture
def mpirun(hosts):
    return Mpirun(hosts)


@pytest.fixture
def srun(slurm):
    return Srun(slurm.hosts)


@pytest.fixture(params=["mpirun", "srun"])
def launcher(request):
    return request.getfixturevalue(request.param)
