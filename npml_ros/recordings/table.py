"""Numbers from a text table, as people and spreadsheets save it."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from npml_ros.arrays import Array, Indices
from npml_ros.errors import InputError
from npml_ros.recordings.units import KNOWN, split_unit

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES, MAX_COLUMNS = 2 * 2**30, 1000
_SAMPLE_BYTES, _SAMPLE_LINES = 2**20, 300
_WORTH_PANDAS = 2**24
"""Bytes from which its quicker parser makes up for the time that it takes to import."""
_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"[+\-−]?(\d[\d.,'’\s]*)?[.,]?\d+\.?([eE][+\-−]?\d+)?")
_MISSING = re.compile(r"[+-]?(nan|inf)|n/?a|null|none|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)
_MAYBE_GROUPED = re.compile(r"[+\-−]?[1-9]\d{0,2}([.,]\d{3})+")


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a file that hold any number.

    Attributes:
        names: Each column's heading without its unit. With no header, its number from 1.
        units: Each column's unit in lower case, or "".
        values: (n, columns), NaN where a cell is no number. Dates are in seconds.
        lines: (n,), where each row stands in the file, from 1.
    """

    source: str
    names: tuple[str, ...]
    units: tuple[str, ...]
    values: Array
    lines: Indices
    has_header: bool

    def matches(self, name: str) -> list[int]:
        """The columns of this name. Letter case and units count only to tell two apart."""
        bare = split_unit(name.strip())[0]
        exact = [i for i, own in enumerate(self.names) if own == name.strip()]
        return exact or [i for i, own in enumerate(self.names) if own.lower() == bare.lower()]

    def column(self, name: str) -> int:
        """The one column of this name."""
        if len(found := self.matches(name)) != 1:
            problem = "more than one column" if found else "no column"
            raise InputError(f"{self.source} has {problem} {name}. It has: {self.listing()}.")
        return found[0]

    def listing(self, columns: Sequence[int] | None = None) -> str:
        """Column names, for a message."""
        return ", ".join(self.names if columns is None else [self.names[i] for i in columns])

    def require_numbers(self, columns: Sequence[int]) -> None:
        """Raise unless every cell of these columns is a number, and no row of data was left out."""
        if len(bad := np.argwhere(np.isnan(self.values[:, columns]))):
            line, name = self.lines[bad[0, 0]], self.names[columns[bad[0, 1]]]
            raise InputError(f"{self.source}, line {line}: {name} is empty or not a number.")
        kept = set(self.lines.tolist())
        with _opened(Path(self.source).expanduser()) as stream:
            for line, text in enumerate(stream, 1):
                if line not in kept and _is_lost_row(text):
                    raise InputError(f"{self.source}, line {line}: values are missing.")


def _is_lost_row(line: str) -> bool:
    """Whether it has cells, and only markers of missing values or stray numbers in them."""
    cells = re.split(r"[,;|\t]| +", line.strip())
    filled = [cell.strip('"') for cell in filter(None, cells)]
    return (
        len(cells) > 1
        and bool(filled)
        and all(_MISSING.fullmatch(cell) or _NUMBER.fullmatch(cell) for cell in filled)
    )


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.strip().replace("\t", " ") for line in lines]
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]


def _numbers(row: list[str]) -> list[str]:
    return list(filter(_NUMBER.fullmatch, row))


def _decimal_mark(cells: list[str], source: str) -> str:
    """The mark that some number shows to be no thousands separator."""
    if "," not in "".join(cells):
        return "."
    last_marks = [(re.sub(r"[^.,]", "", cell)[-1:], cell) for cell in cells]
    seen = {mark for mark, _ in last_marks if mark}
    sure = {
        mark
        for mark, cell in last_marks
        if mark and (("." in cell and "," in cell) or not _MAYBE_GROUPED.fullmatch(cell))
    }
    if len(sure or seen) > 1:
        examples = " and ".join(next(c for m, c in last_marks if m == mark) for mark in ".,")
        raise InputError(f"{source} mixes decimal points and commas ({examples}). Use one of them.")
    return next(iter(sure or seen), ".")


def _headings(above: list[list[str]], filled: int) -> list[tuple[str, str]]:
    """Names and units from the rows above the data, passing over titles and remarks."""
    rows = [row for row in above if sum(map(bool, row)) > 1]
    units: list[str] = []
    if len(rows) > 1:
        cells = [cell.strip("[]() ").lower() for cell in rows[-1]]
        if 2 * sum(cell in KNOWN or cell == "-" for cell in cells) > sum(map(bool, cells)):
            units, rows = [cell.strip("-") for cell in cells], rows[:-1]
    rows = [row for row in rows if sum(map(bool, row)) >= filled - 1]
    header = rows[-1] if rows else []
    if header and header[0] in ("#", "%") and len(header) > filled:
        header = header[1:]
    # Loggers mark the header as a comment; a leading quote keeps a spreadsheet from running it.
    named = [split_unit(" ".join(cell.lstrip("#%'").split())) for cell in header]
    units += [""] * len(named)
    return [(name, unit or below) for (name, unit), below in zip(named, units, strict=False)]


def _as_numbers(column: "pd.Series[str]", decimal: str) -> tuple[Array, bool]:
    """The column's values, and whether they are dates."""
    import pandas as pd

    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64), False
    text = column.astype("string").str.strip()
    if text.str.match(r"\d{4}-\d\d-\d\d[T ]\d\d:").sum() > text.count() / 2:
        dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
        return (dates - dates.min()).dt.total_seconds().to_numpy(np.float64), True
    grouping = "[,'’\\s]" if decimal == "." else "[.'’\\s]"
    text = text.str.replace(rf"(?<=\d){grouping}(?=\d{{3}}(?!\d))", "", regex=True)
    if decimal == ",":
        text = text.mask(text.str.contains(".", regex=False)).str.replace(",", ".")
    numbers = pd.to_numeric(text.str.replace("−", "-"), errors="coerce")
    return numbers.to_numpy(np.float64, na_value=np.nan), False


@contextmanager
def _opened(file: Path, first: int = 0) -> Iterator[TextIO]:
    """The text from line `first` on."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        for _ in range(first):
            stream.readline()
        yield stream


def _tidy_cells(stream: TextIO, separator: str, width: int) -> Array | None:
    """(lines, width), if every cell is a plain number. That spares the import of pandas."""
    try:
        # NumPy would pass over an empty line, and so lose count of the lines.
        lines = ("?" if line.isspace() else line for line in stream)
        values = np.loadtxt(lines, delimiter=separator.strip(" ") or None, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if values.shape[1] == width else None


def _any_cells(
    stream: TextIO, separator: str, width: int, decimal: str
) -> tuple[Array, list[bool]]:
    """(lines, width), and which columns are dates."""
    import pandas as pd

    try:
        frame = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            index_col=False,
            decimal=decimal,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise csv.Error(error) from None
    columns, dated = zip(*(_as_numbers(frame[i], decimal) for i in range(width)), strict=True)
    return np.column_stack(columns), list(dated)


def _parse(file: Path, source: str) -> Table:
    with _opened(file) as stream:
        lines = list(islice(stream.read(_SAMPLE_BYTES).split("\n"), _SAMPLE_LINES))
    if any("\0" in line for line in lines):
        raise InputError(f"{source} is not UTF-8 text. Save it as CSV, in UTF-8.")
    text = "".join(lines).replace("\t", "\t ")
    splits = {mark: _split(lines, mark) for mark in _SEPARATORS if mark in text or mark == ","}
    numbers = {mark: [_numbers(row) for row in rows] for mark, rows in splits.items()}
    # Decimal commas also split at a comma, but leave fragments that are no numbers.
    separator = max(splits, key=lambda s: sum(len("".join(n)) for n in numbers[s] if len(n) > 1))
    rows, counts = splits[separator], np.array([len(row) for row in numbers[separator]])
    if counts.max() < 2:
        raise InputError(f"{source} has no rows of numbers. It should be a CSV file with a header.")
    usual = int(np.median(counts[counts > 1]))
    first = next(i for i, count in enumerate(counts) if count >= max(2, usual / 2))
    headings = _headings(rows[:first], usual)
    width = max(len(headings), *map(len, rows[first:]))
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width} columns. The most is {MAX_COLUMNS}.")
    decimal = _decimal_mark([cell for row in numbers[separator][first:] for cell in row], source)
    values, dated = None, [False] * width
    if decimal == "." and file.stat().st_size < _WORTH_PANDAS:
        with _opened(file, first) as stream:
            values = _tidy_cells(stream, separator, width)
    if values is None:
        with _opened(file, first) as stream:
            values, dated = _any_cells(stream, separator, width, decimal)
    values[~np.isfinite(values)] = np.nan
    filled, has_header = ~np.isnan(values), bool(headings)
    if has_header and (extra := filled[:, len(headings) :].any(axis=1)).any():
        raise InputError(
            f"{source}, line {first + 1 + extra.argmax()}: there are more values than headings. "
            "With decimal commas, separate the columns by semicolons."
        )
    if not has_header:
        headings = [(str(i + 1), "") for i in range(np.flatnonzero(filled.any(axis=0))[-1] + 1)]
    names = tuple(name for name, _ in headings)
    units = tuple("s" if date else unit for (_, unit), date in zip(headings, dated, strict=False))
    kept = np.flatnonzero(filled.any(axis=1))
    return Table(source, names, units, values[kept, : len(names)], kept + first + 1, has_header)


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a UTF-8 table whose separator, decimal mark and title rows are found by looking."""
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB. Keep every tenth row, say.")
        if file.is_fifo():
            raise InputError(f"{path} is a pipe, and a table is read twice. Save it to a file.")
        return _parse(file, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a regular table: {str(error).strip()}") from None
