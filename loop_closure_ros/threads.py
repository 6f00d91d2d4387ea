"""Capping the threads of the numerical libraries."""

import os

import cv2
from threadpoolctl import threadpool_limits


def limit_threads(count: int) -> None:
    """Cap the libraries that are loaded, and those that load later. Idle pools spin, which costs more than it gains."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(count)))
    threadpool_limits(count)
    cv2.setNumThreads(count)
