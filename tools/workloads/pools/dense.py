# SPDX-License-Identifier: MIT
"""Fits a logistic model by Newton's method: many BLAS and LAPACK calls of a millisecond or so."""
import hashlib

import numpy as np
from scipy import linalg

random = np.random.default_rng(1)
features = random.normal(size=(1800, 280)) / 16
labels = features @ random.normal(size=280) + random.logistic(size=1800) > 0
digest = hashlib.sha256()
for penalty in np.geomspace(10, 0.01, 8):
    weights = np.zeros(280)
    for _ in range(4):
        chances = 1 / (1 + np.exp(-features @ weights))
        hessian = (features.T * (chances * (1 - chances))) @ features + penalty * np.eye(280)
        gradient = features.T @ (chances - labels) + penalty * weights
        weights -= linalg.lu_solve(linalg.lu_factor(hessian), gradient)
    for result in weights, linalg.cholesky(hessian), linalg.eigvalsh(hessian):
        digest.update(result.tobytes())
print(digest.hexdigest())
