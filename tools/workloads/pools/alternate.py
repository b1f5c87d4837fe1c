# SPDX-License-Identifier: MIT
"""Calls threaded BLAS and an OpenMP loop in turn, so each pool idles while the other works."""
import ctypes
import hashlib
import pathlib

import numpy as np

rectify = ctypes.CDLL(str(pathlib.Path(__file__).with_name("rectify.so"))).rectify
rectify.argtypes = np.ctypeslib.ndpointer(np.float64, flags="C"), ctypes.c_long
rectify.restype = None
random = np.random.default_rng(5)
inputs = random.normal(size=(8000, 96))
digest = hashlib.sha256()
for _ in range(300):
    layer = inputs @ random.normal(size=(96, 12))
    rectify(layer, layer.size)
    digest.update(layer[::100].tobytes())
print(digest.hexdigest())
