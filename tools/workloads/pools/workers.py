# SPDX-License-Identifier: MIT
"""A process for each CPU, each of which has a BLAS thread for each CPU."""
import hashlib
import multiprocessing
import os

import numpy as np


def spectrum(seed):
    samples = np.random.default_rng(seed).normal(size=(600, 260))
    covariance = samples.T @ samples
    return np.linalg.eigvalsh(covariance).tobytes() + np.linalg.inv(covariance).tobytes()


if __name__ == "__main__":
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        print(hashlib.sha256(b"".join(pool.map(spectrum, range(20)))).hexdigest())
