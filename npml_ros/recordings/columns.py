"""Which columns of a table hold the time, the position, the orientation and the joints."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from npml_ros.arrays import Array
from npml_ros.errors import InputError
from npml_ros.recordings.table import Table
from npml_ros.recordings.units import ANGLES, LENGTHS, TIMES, factor

_TIME = re.compile(r"t|(.* )?(time|timestamp|stamp|zeit)|secs?|seconds|elapsed|datetime")
_NOT_A_POSITION = re.compile(
    r"[rvqfw]|.*\b(rot|ori|quat|vel|acc|force|torque|err|dif|std|sigma|euler|angular).*"
)
_ORIENTATION = re.compile(r"[rq]|.*\b(rot|ori|quat|euler).*")
_NOT_A_JOINT = re.compile(
    r"|n|nr|no|i|id|idx|index|row|seq|sample|step|frame|count|(pose|point)( id| no| nr)?|unnamed.*"
    r"|(d ?q|q ?d+|v|tau) \d+|roll|pitch|yaw|r [xyz]|.*\b(vel|speed|acc|effort|torque|current|force"
    r"|temp|humid|quality|valid|status|err|rms|residual|date|time|stamp|nanosec|nsec|note|comment).*"
)
_NUMBERED_JOINT = re.compile(
    r"(.* )?(j|q|a|jnt|joint|ax|axis|achse|axe|eje|gelenk|th|theta|θ|angle|pos|position) \d+( .*)?"
)
_JOINT_WORD = re.compile(r"joint|rail|track|slide|lift|gantry|linear|turntable")


def _words(name: str) -> str:
    """`toolPos.X1` gives `tool pos x 1`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced))


def _families(table: Table) -> dict[str, dict[str, int]]:
    """Columns whose names differ only in an x, y, z or w, by the rest of the name."""
    families: dict[str, dict[str, int]] = defaultdict(dict)
    for column, name in enumerate(table.names):
        words = _words(name)
        match = re.fullmatch(r"(.*?)\b([xyzw])\b(.*)", words) or re.fullmatch(
            r"(.*\b(?:[a-z]|pos|quat|rot))([xyzw])()", words
        )
        if match:
            family = families[" ".join((match[1] + match[3]).split())]
            if match[2] in family:
                raise InputError(f"{table.source} has more than one column {name}. Rename one.")
            family[match[2]] = column
    return families


def _named(table: Table, names: Sequence[str], count: int, option: str) -> list[int]:
    if len(set(names)) != count:
        raise InputError(f"{option} needs {count} different columns, not {', '.join(names)}.")
    return [table.column(name) for name in names]


def position_columns(table: Table, names: Sequence[str] | None = None) -> list[int]:
    """The columns of x, y and z."""
    if names is not None:
        return _named(table, names, 3, "--position")
    found = {
        stem: [family[axis] for axis in "xyz"]
        for stem, family in _families(table).items()
        if set(family) == set("xyz") and not _NOT_A_POSITION.fullmatch(stem)
    }
    if "" in found or len(found) == 1:
        return found.get("") or next(iter(found.values()))
    has = f"It has: {table.listing()}" if table.has_header else "It has no header"
    raise InputError(
        f"{table.source} has {'several sets of' if found else 'no'} columns x, y, z. {has}. "
        "Head the position's columns x, y and z, or name them with --position."
    )


def quaternion_columns(table: Table, names: Sequence[str] | None = None) -> list[int]:
    """The columns of a quaternion's x, y, z and w, or none."""
    if names is not None:
        return _named(table, names, 4, "--quaternion")
    found = [[f[axis] for axis in "xyzw"] for f in _families(table).values() if len(f) == 4]
    if len(found) > 1:
        raise InputError(f"{table.source} has several quaternions. Keep one, or use --quaternion.")
    return found[0] if found else []


def other_orientation_columns(table: Table) -> list[int]:
    """Those that give an orientation as angles, or as a quaternion that lacks a part."""
    found = [i for i, name in enumerate(table.names) if _words(name) in ("roll", "pitch", "yaw")]
    if len(found) < 3:  # one alone may be a joint
        found = []
    for stem, family in _families(table).items():
        if len(family) == 3 and _ORIENTATION.fullmatch(stem):
            found += family.values()
    return found


def time_column(table: Table) -> int | None:
    """The first column that is named as a time and holds numbers."""
    timed = (i for i, name in enumerate(table.names) if _TIME.fullmatch(_words(name)))
    return next((i for i in timed if not np.isnan(table.values[:, i]).all()), None)


def joint_columns(table: Table, taken: Sequence[int | None]) -> list[int]:
    """Numbered joints in their numbers' order, or else every column that is nothing else."""
    vectors = {
        i for family in _families(table).values() if len(family) > 2 for i in family.values()
    }
    words = {
        i: _words(name)
        for i, name in enumerate(table.names)
        if i not in (*taken, *vectors)
        and not _NOT_A_JOINT.fullmatch(_words(name))
        and not np.isnan(table.values[:, i]).all()
    }
    series: dict[str, list[int]] = defaultdict(list)
    for i in words:
        if _NUMBERED_JOINT.fullmatch(words[i]):
            series[re.sub(r"\d+(?=\D*$)", "", words[i])].append(i)
    runs = [run for run in series.values() if len(run) > 1]
    if len(runs) > 1 or not words:
        raise InputError(
            f"Which columns of {table.source} are the joints? Name them from the base to the tool "
            f"with --joints. It has: {table.listing()}."
        )
    if not runs:
        return list(words)
    run = sorted(runs[0], key=lambda i: int(re.findall(r"\d+", words[i])[-1]))
    others = [
        i
        for i in words
        if i not in run and (_JOINT_WORD.search(words[i]) or table.units[i] in ANGLES | LENGTHS)
    ]
    return [i for i in others if i < min(run)] + run + [i for i in others if i > min(run)]


def in_metres(table: Table, columns: Sequence[int], lengths: str | None) -> Array:
    """(n, 3). A unit in one heading serves for all three."""
    shared = next((table.units[i] for i in columns if table.units[i]), "")
    factors = [
        factor(table.names[i], table.units[i] or shared, lengths, LENGTHS, "--lengths")
        for i in columns
    ]
    return np.asarray(table.values[:, columns] * factors)


def in_seconds(table: Table, column: int) -> Array:
    """(n,). With no unit, a stamp counted from 1970 shows its own by its size."""
    values, unit = table.values[:, column], table.units[column]
    if unit and unit not in TIMES:
        raise InputError(f'{table.names[column]} is headed "{unit}". Use s, ms, us or ns.')
    first = float(np.nanmin(values))
    since_1970 = (scale for scale in TIMES.values() if 1e9 < first * scale < 1e10)
    return values * (TIMES[unit] if unit else next(since_1970, 1.0))
