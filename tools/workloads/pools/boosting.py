# SPDX-License-Identifier: MIT
"""scikit-learn's gradient boosting: short OpenMP regions, with Python between them."""
import hashlib

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

random = np.random.default_rng(2)
features = random.uniform(-2, 2, size=(24000, 16))
labels = features[:, :4].prod(axis=1) + features[:, 4] > random.normal(size=24000)
model = HistGradientBoostingClassifier(max_iter=40, early_stopping=False, random_state=2)
print(hashlib.sha256(model.fit(features, labels).decision_function(features)).hexdigest())
