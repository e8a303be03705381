"""Run a benchmark that prints a table, and keep the table's rows as JSON.

    python record.py FILE COMMAND ...

A row is a label, two spaces or more, and then only numbers. A COMMAND that fails writes no FILE.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?|inf|nan"
ROW = re.compile(rf"(.*?\S)  +((?:[(\s]*(?:{NUMBER})(?![\d.])[),]?)+)\s*")


def rows_in(lines):
    found = filter(None, map(ROW.fullmatch, lines))
    return [[row[1], *map(float, re.findall(NUMBER, row[2]))] for row in found]


def main(path, *command):
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode == 0:
        Path(path).write_text(json.dumps(rows_in(lines)))
    return process.returncode


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
