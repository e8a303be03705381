"""Draw the tables of the README and of docs/speed from the JSON in docs/figures.

A page marks a table's place with `<!-- table: FUNCTION ARGUMENT ... -->` and `<!-- end -->`. The
tables are written into the pages so that they can be read without building the site. One whose
benchmark has not been run is left as it is.
"""

import contextlib
import json
import re
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs" / "figures"
PLACE = re.compile(r"(<!-- table: ([^>]*) -->\n).*?(<!-- end -->)", re.DOTALL)
SWEEPS = {"jit": "`jit`", "grad": "`jit(grad)`", "vmap": "`jit(vmap)`"}


def read(name):
    return json.loads((FIGURES / f"{name}.json").read_text())


def those_run(names):
    """Each label's figures, for the files that exist. There must be one."""
    found = {key: read(name) for key, name in names.items() if (FIGURES / f"{name}.json").exists()}
    if not found:
        raise FileNotFoundError(*names.values())
    return found


def cell(value):
    if isinstance(value, float):
        digits = numpy.format_float_positional(value, 3, unique=False, fractional=False)
        return digits.rstrip(".")
    return f"{value:,}" if isinstance(value, int) else value


def line(cells):
    return f"| {' | '.join(map(cell, cells))} |"


def table(head, rows):
    rule = ["---" if isinstance(value, str) and value[:2] != "**" else "--:" for value in rows[0]]
    return "\n".join([line(head), f"|{'|'.join(rule)}|", *map(line, rows)])


def bold(ratio):
    return f"**{cell(ratio)}**"


def label(name):
    return f"`{name}`" if re.fullmatch(r"[a-z]\w*", name) else name


def column(rows, key):
    return [row[key] for row in rows.values()]


def best_first(rows, key="run_ratio"):
    return sorted(rows.items(), key=lambda item: -item[1][key])


def peers(rows):
    return [name.replace("jax", "JAX") for name in column(rows, "libraries")[0][1:]]


def race(name):
    """A run of race.py or libraries.py, with the ratios of its other runs beside it."""
    rows = read(name)
    others = {"Untuned": f"{name}_untuned", "AVX2": f"{name}_avx2", "": name}
    others = {key: found for key, found in those_run(others).items() if key}
    libraries = ["funcarr", *(peers(rows) if name != "libraries" else ["XLA"])]
    head = ["Program", *(f"{library}, ms" for library in libraries), "Ratio", *others]
    body = [
        [
            label(program),
            *(1e3 * seconds for seconds in row["run"]),
            bold(row["run_ratio"]),
            *(other.get(program, {}).get("run_ratio", "failed") for other in others.values()),
            1e3 * row["first"][0],
            row["first_ratio"],
        ]
        for program, row in best_first(rows)
    ]
    mean = lambda rows, key="run_ratio": geometric_mean(column(rows, key))
    means = [bold(mean(rows)), *map(mean, others.values()), "", mean(rows, "first_ratio")]
    body.append(["Geometric mean", *[""] * len(libraries), *means])
    text = table([*head, "First call, ms", "Its ratio"], body)
    if len(libraries) > 2:
        each = map(geometric_mean, zip(*column(rows, "run_ratios")))
        over = " and ".join(f"{cell(ratio)} over {peer}" for ratio, peer in zip(each, peers(rows)))
        text += f"\n\nTaken alone, the means are {over}."
    return text


def printed(name, *head):
    """The rows that record.py kept. A column headed `-` is left out, and `_` is a space."""
    shown = [k for k, title in enumerate(head) if title != "-"]
    rows = [[label(row[0]), *row[1:]] for row in read(name) if len(row) == len(head)]
    head = [title.replace("_", " ") for title in head]
    if "Ratio" in head:
        for row in rows:
            row[head.index("Ratio")] = bold(row[head.index("Ratio")])
    return table([head[k] for k in shown], [[row[k] for k in shown] for row in rows])


def deep():
    def row(program, found):
        times = dict(found["run"])
        own, peer = times.pop("funcarr"), min(times, key=times.get)
        return [label(program), 1e3 * own, peer, 1e3 * times[peer], bold(found["run_ratio"])]

    rows = [row(*item) for item in best_first(read("deep"))]
    return table(["Program", "funcarr, ms", "Fastest peer", "Its time, ms", "Ratio"], rows)


def deep_ratios(name, products=False):
    return [row["run_ratio"] for key, row in read(name).items() if ("gemm" in key) == products]


def deep_means(name):
    networks, products = (cell(geometric_mean(deep_ratios(name, kind))) for kind in (False, True))
    return f"The geometric mean is {networks} for the networks and {products} for the products."


def jobs():
    rows = [[label(job), *row["seconds"], bold(row["ratio"])] for job, row in read("jobs").items()]
    return table(["Job", "funcarr, s", "XLA, s", "Ratio"], rows)


def sweeps():
    dtypes = "float64", "float32"
    names = {
        (way, dtype): f"sweep_{key}_{dtype}" for key, way in SWEEPS.items() for dtype in dtypes
    }
    return those_run(names)


def over(results, peer):
    return [result["ratios"][peer] for result in results if peer in result["ratios"]]


def sweep():
    rows = []
    for (way, dtype), results in sweeps().items():
        jax, plain = over(results, "jax"), over(results, "numpy")
        low = [sum(ratio < bound for ratio in jax) for bound in (1, 0.7)]
        plain = geometric_mean(plain) if plain else "–"
        rows.append([way, dtype, len(jax), bold(geometric_mean(jax)), *low, plain])
    head = ["Way in", "Dtype", "Calls", "Over JAX", "Below 1", "Below 0.7", "Over NumPy or SciPy"]
    return table(head, rows)


def slowest(count=15):
    rows = [
        [f"`{result['call'].split()[0]}`", way, dtype, result["ratios"]["jax"]]
        for (way, dtype), results in sweeps().items()
        for result in results
        if "jax" in result["ratios"]
    ]
    return table(["Function", "Way in", "Dtype", "Over JAX"], sorted(rows, key=last)[:count])


def last(row):
    return row[-1]


def eager_sweep():
    def is_near(result):
        ratio = result["ratios"]["numpy"]
        return ratio >= 1 / 1.2 or result["seconds"] * (1 - ratio) <= 2e-6

    def is_ufunc(result):
        name = result["call"].split()[0].removeprefix("numpy.")
        return isinstance(vars(numpy).get(name), numpy.ufunc)

    results = [result for result in read("sweep_eager") if "numpy" in result["ratios"]]
    large, small = ([r for r in results if r["size"] == size] for size in ("large", "tiny"))
    groups = {"Large": large, "Small": small, "Small, of ufuncs": list(filter(is_ufunc, small))}
    rows = [[name, len(group), sum(map(is_near, group))] for name, group in groups.items()]
    return table(["Calls", "In all", "Within 1.2 times NumPy's time, or 2 µs"], rows)


def sweep_others():
    names = {"numpy": "NumPy's `savez` or `load`", "jax": "`import jax.numpy`"}
    rows = [
        [f"`{result['call']}`", 1e3 * result["seconds"], names[peer], bold(ratio)]
        for result in read("sweep_others")
        for peer, ratio in result["ratios"].items()
    ]
    return table(["Call", "ms", "Peer", "Ratio"], rows)


def raced(name, key="run_ratio"):
    rows = read(name)
    return " or ".join(peers(rows)), column(rows, key)


def over_newest(name):
    rows = read(name)
    return peers(rows)[0], [ratios[0] for ratios in column(rows, "run_ratios")]


def recorded(name, peer):
    return peer, list(map(last, read(name)))


# Each gives the peer and the ratios for the README's row of that label.
HEADLINES = {
    "20 programs from new fields, **before any tuning**": partial(
        raced, "applied_programs_untuned"
    ),
    "The same today": partial(raced, "applied_programs"),
    "20 common programs, tuned": partial(raced, "programs"),
    "The same, over the newest JAX alone": partial(over_newest, "programs"),
    "Their first call, compiling included": partial(raced, "programs", "first_ratio"),
    "The same from the cache on disk": partial(recorded, "first_call_again", "JAX 0.10.2"),
    "16 programs from JAX's libraries, unchanged": lambda: (
        "JAX 0.10.2",
        column(read("libraries"), "run_ratio"),
    ),
    "11 deep networks": lambda: ("PyTorch or onnxruntime", deep_ratios("deep")),
    "Plain `grad`, with no `jit`": partial(recorded, "eager", "PyTorch or autograd"),
    "Single functions under `jit`, on one core": lambda: (
        "JAX 0.10.2",
        over(read("sweep_jit_float64"), "jax"),
    ),
}


def with_headlines(text):
    for title, measure in HEADLINES.items():
        (old,) = [row for row in text.splitlines() if row.startswith(f"| {title} |")]
        with contextlib.suppress(FileNotFoundError):
            peer, ratios = measure()
            text = text.replace(old, line([title, peer, geometric_mean(ratios), min(ratios)]))
    return text


def with_tables(text):
    def draw(place):
        function, *arguments = place[2].split()
        try:
            return f"{place[1]}\n{globals()[function](*arguments)}\n\n{place[3]}"
        except FileNotFoundError:
            return place[0]

    return PLACE.sub(draw, text)


def pages():
    """The text that each page should have."""
    drawers = dict.fromkeys(sorted(ROOT.glob("docs/speed/*.md")), with_tables)
    drawers[ROOT / "README.md"] = with_headlines
    return {path: draw(path.read_text("utf-8")) for path, draw in drawers.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
