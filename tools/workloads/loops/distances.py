# SPDX-License-Identifier: MIT
"""Distances between all pairs of points: a serial loop in scipy, beside OpenBLAS's idle threads."""
import zlib

import numpy as np
from scipy.spatial import distance

points = np.random.default_rng(1).uniform(-1, 1, size=(1500, 256))
print(zlib.crc32(distance.cdist(points, points[::-1].copy(), "canberra")))
