"""Stands in for sbatch, squeue and scancel, by the name that it is called with, and hides jobs as they do.

A job is a file in the folder $QUEUE, named CLUSTER-NUMBER, that holds its partition. None is ever run.
"""

import argparse
import os
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--clusters", default=os.environ.get("SLURM_CLUSTERS"))
parser.add_argument("--all", action="store_true")
parser.add_argument("numbers", nargs="*")
options, _ = parser.parse_known_args()
program = Path(sys.argv[0]).name
queue = Path(os.environ["QUEUE"])
cluster = options.clusters or "home"

if program == "sbatch":
    chosen = os.environ.get("SBATCH_CLUSTERS")
    with (queue.parent / "submitted").open("a") as submitted:
        submitted.write(".")
        number = submitted.tell()
    (queue / f"{chosen or cluster}-{number}").write_text(os.environ.get("SBATCH_PARTITION", "usual"))
    print(os.environ.get("BANNER", ""), f"{number};{chosen}" if chosen else number, sep="\n")
    sys.exit()

if program == "squeue" and options.clusters:
    print(f"CLUSTER: {cluster}")
for job in queue.glob(f"{cluster}-*"):
    number = job.name.partition("-")[2]
    partition = job.read_text()
    if os.environ.get(f"{program.upper()}_PARTITION", partition) != partition:
        continue
    if program == "scancel" and number in options.numbers:
        if partition == "stubborn":
            sys.exit("scancel: error: the controller is down")
        job.unlink()
    if program == "squeue" and partition != "secret" and (options.all or partition != "hidden"):
        print(number)
