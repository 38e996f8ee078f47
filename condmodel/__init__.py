"""The conditional model {f_θ} and what every estimator of it shares. Import from the modules."""

import time

# Every package of klrisk imports this one. A study checks that no loaded file has changed since.
IMPORTED_AT = time.time()
