"""Writing an experiment's table and plots."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from loop_closure_ros.outputs.tables import spreadsheet_text

Row = Mapping[str, Any]


def write_table(path: Path, rows: Sequence[Row]) -> str:
    """Write the rows as CSV, and return them as a Markdown table."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [columns, *([_cell(row.get(column, "")) for column in columns] for row in rows)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(spreadsheet_text, line) for line in cells)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def panels(rows: int, columns: int) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(4.6 * columns, 3.6 * rows), dpi=80, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.grid(alpha=0.3)
    return figure, axes
