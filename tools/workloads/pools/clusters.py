# SPDX-License-Identifier: MIT
"""scikit-learn's KMeans: OpenMP regions that call BLAS, and threaded BLAS before them."""
import hashlib

import numpy as np
from sklearn.cluster import KMeans

points = np.random.default_rng(3).laplace(size=(16000, 24))
model = KMeans(n_clusters=12, n_init=3, max_iter=100, tol=0, random_state=3).fit(points)
print(hashlib.sha256(model.cluster_centers_).hexdigest(), float(model.inertia_).hex())
