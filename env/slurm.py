"""Measure the `paper` profile with eight Slurm jobs of one GPU each.

    pip install '.[dask]' dask-jobqueue
    python env/slurm.py

Change the queue and the network interface to your site's. Run it on a node with a GPU of its own, since the client
trains EPR and CEIL. If the jobs reach their time limit, run it again and it resumes.
"""

import sys

from dask_jobqueue import SLURMCluster

from icl.cli import main

if __name__ == "__main__":
    with SLURMCluster(
        queue="gpu",
        interface="ib0",
        cores=1,
        processes=1,
        job_cpu=8,
        memory="64GB",
        walltime="24:00:00",
        job_extra_directives=["--gres=gpu:1"],
    ) as cluster:
        cluster.scale(jobs=8)
        sys.exit(main(["measure", "--profile", "paper", "--scheduler", cluster.scheduler_address, *sys.argv[1:]]))
