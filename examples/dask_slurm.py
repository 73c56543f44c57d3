"""Analyse a very large run on CPU nodes of a Slurm cluster. Needs dask-jobqueue, and gssr on those nodes.

python dask_slurm.py --workers 4 -- profile_out --report
"""

import argparse
import subprocess
import sys
import tempfile

from dask_jobqueue import SLURMCluster


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=4, help="Slurm jobs")
    parser.add_argument("--cores", type=int, default=8, help="per job")
    parser.add_argument("--memory", default="8GB", help="per job")
    parser.add_argument("--partition")
    parser.add_argument("--interface", help="the network that Dask uses, such as ib0")
    parser.add_argument("analyze", nargs="+", help="the arguments of gssr analyze")
    options = parser.parse_args()

    # Whoever reaches a Dask scheduler can run code as you, so choose a network that only trusted nodes are on.
    with (
        tempfile.TemporaryDirectory(dir=".") as logs,
        SLURMCluster(
            cores=options.cores,
            processes=options.cores,  # the passes hold the GIL
            memory=options.memory,
            queue=options.partition,
            interface=options.interface,
            walltime="00:30:00",
            log_directory=logs,
            scheduler_options={"dashboard": False, "dashboard_address": None},
        ) as cluster,
    ):
        cluster.scale(jobs=options.workers)
        command = [sys.executable, "-m", "gssr", "analyze", *options.analyze, "--scheduler", cluster.scheduler_address]
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
