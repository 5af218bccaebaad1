"""Labels that two tables spell differently, and that would silently count as different."""

from collections.abc import Collection
from typing import Any

from npml_ros.errors import InputError


def spelling(label: Any) -> str:
    """The label without its case, outer spaces or type."""
    return str(label).strip().casefold()


def refuse_respellings(wanted: Collection[Any], found: Collection[Any], subject: str) -> None:
    """Refuse a label found in a source that seems to stand for one that the target wants."""
    absent = {spelling(label): label for label in wanted if label not in found}
    for label in found:
        if spelling(label) in absent and label not in wanted:
            raise InputError(
                f"{subject} {label!r} where the target has {absent[spelling(label)]!r}. "
                "Spell them alike."
            )
