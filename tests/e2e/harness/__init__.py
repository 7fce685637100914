"""Runs berth against real Kubernetes programs on loopback. conftest.py turns these parts into fixtures."""

from .berth import Scheduler, run_berth
from .client import ApiError, Client, Json, path_of
from .cluster import Cluster, Options
from .processes import BERTH, CRDS, ROOT, Process, free_port, program
from .waiting import eventually, stays

__all__ = [
    "BERTH",
    "CRDS",
    "ROOT",
    "ApiError",
    "Client",
    "Cluster",
    "Json",
    "Options",
    "Process",
    "Scheduler",
    "eventually",
    "free_port",
    "path_of",
    "program",
    "run_berth",
    "stays",
]
