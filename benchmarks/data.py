"""Where tests and benchmarks find the public data sets, which are no part of the repository."""

import os
from pathlib import Path

DATA = Path(os.environ.get("GOLDSIFT_DATA", Path(__file__).parents[2] / "shared" / "data"))
