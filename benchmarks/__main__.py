"""`python -m benchmarks [MEASURE...]` prints a Markdown table. BENCH_DIR holds the estates, about 6 GB."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measures import ALL

measures = {measure.__name__: measure for measure in ALL}
if unknown := set(sys.argv[1:]) - measures.keys():
    sys.exit(f"no measure is named {unknown.pop()}: there are {', '.join(measures)}")
home = Path(os.environ.get("BENCH_DIR") or Path(tempfile.gettempdir(), "driftline-bench"))
home.mkdir(parents=True, exist_ok=True)
print("| Measure | Measured | Figure | At most | |\n|---|---|---|---|---|")
for name in sys.argv[1:] or measures:
    for figure in measures[name](home):
        print(figure.row(), flush=True)
