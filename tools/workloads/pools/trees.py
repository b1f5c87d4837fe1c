# SPDX-License-Identifier: MIT
"""XGBoost: many short OpenMP regions for each tree."""
import hashlib
import sys

import numpy as np

# XGBoost imports scikit-learn wherever that is installed, which takes longer than the training.
sys.modules["sklearn"] = None
import xgboost

random = np.random.default_rng(4)
features = random.uniform(-2, 2, size=(24000, 16))
labels = features[:, :4].prod(axis=1) + features[:, 4] > random.normal(size=24000)
data = xgboost.DMatrix(features, label=labels)
model = xgboost.train({"objective": "binary:logistic", "tree_method": "hist"}, data, 70)
print(hashlib.sha256(model.predict(data)).hexdigest())
