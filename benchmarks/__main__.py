"""Run benchmarks and print their rows as a Markdown table."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

from benchmarks.harness import ROOT, Row

PAGE = ROOT / "docs" / "performance.md"

# These need an accelerator or its compiler, and keep their own tables in the manual.
DEVICES = ("gpu", "h100")

HEADER = (
    "| topic | feature | case | jaxmf | peer | peer's time | ratio | also | target |\n" + "|---" * 9 + "|"
)


def duration(seconds: float | None) -> str:
    """Three digits and a unit."""
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def line(topic: str, row: Row) -> str:
    """A row of the table."""
    ratio = f"{row.peer_seconds / row.seconds:.1f}×" if row.seconds and row.peer_seconds else ""
    target = row.target + ("" if row.met is None else ": met" if row.met else ": **missed**")
    times = duration(row.seconds), row.peer, duration(row.peer_seconds)
    return "| " + " | ".join([topic, row.feature, row.case, *times, ratio, row.result, target]) + " |"


def update_page(topic: str, rows: list[str]) -> None:
    """Put a topic's rows between its two marks in the manual."""
    mark = f"<!-- {topic} -->"
    before, _, after = PAGE.read_text(encoding="utf-8").split(mark)
    cells = [row.split("|")[2:-2] for row in [*HEADER.splitlines(), *rows]]
    # The manual shows neither the topic, nor the target, nor an empty column.
    columns = [column for column in zip(*cells, strict=True) if "".join(column[2:]).strip()]
    table = ["|" + "|".join(row) + "|" for row in zip(*columns, strict=True)]
    PAGE.write_text("\n".join([before + mark, "", *table, "", mark + after]), encoding="utf-8")


def main() -> None:
    """Parse the arguments and run."""
    modules = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
    known = sorted(name for name in modules - {"harness"} if not name.startswith("_"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "topics",
        nargs="*",
        metavar="TOPIC",
        help=f"any of {', '.join(known)}; by default, all but gpu and h100",
    )
    parser.add_argument("--targets", action="store_true", help="run the long checks at full scale instead")
    parser.add_argument("--update", action="store_true", help="put the rows of gpu or h100 in the manual")
    args = parser.parse_args()
    for topic in set(args.topics) - set(known):
        parser.error(f"unknown topic {topic!r}")
    if args.update and (args.targets or not args.topics or set(args.topics) - set(DEVICES)):
        parser.error(f"--update takes the topics {' and '.join(DEVICES)}, without --targets")
    # Benchmarks start jaxmf in subprocesses, which need their share of a GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(HEADER)
    for topic in args.topics or [name for name in known if name not in DEVICES]:
        module = importlib.import_module(f"benchmarks.{topic}")
        name, rows = topic + " --targets" * args.targets, []
        for row in getattr(module, "targets" if args.targets else "speed", tuple)():
            rows.append(line(name, row))
            print(rows[-1], flush=True)
        if args.update:
            update_page(name, rows)


if __name__ == "__main__":
    main()
