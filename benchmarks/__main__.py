"""`python -m benchmarks [MEASURE...]` prints the rows of docs/performance.md.

BENCH_DIR names the folder for the generated trees, which take about 6 GB.
"""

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
print("| Measure | Driftline | Compared with | Ratio |\n|---|---|---|---|")
for name in sys.argv[1:] or measures:
    for figure in measures[name](home):
        print(figure.row(), flush=True)
