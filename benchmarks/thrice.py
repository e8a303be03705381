"""Run a race three times, and keep each library's best time on each program.

    python thrice.py FILE COMMAND ...

COMMAND takes `--json`. Other processes, and where a virtual machine's cores happen to be, only ever
slow a library down, so the best times are the ones that can be repeated.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def run(command):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        subprocess.run([*command, "--json", path], check=True)
        return json.loads(path.read_text())


def best(rows):
    first, run = (list(map(min, zip(*(row[key] for row in rows)))) for key in ("first", "run"))
    ratios = [peer / run[0] for peer in run[1:]]
    found = {"first": first, "run": run, "run_ratios": ratios, "run_ratio": min(ratios)}
    return {"libraries": rows[0]["libraries"], "first_ratio": min(first[1:]) / first[0], **found}


if __name__ == "__main__":
    path, *command = sys.argv[1:] if len(sys.argv) > 2 else sys.exit(__doc__)
    runs = [run(command) for _ in range(3)]
    Path(path).write_text(json.dumps({name: best([r[name] for r in runs]) for name in runs[0]}))
