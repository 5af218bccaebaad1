"""Writing files so that an interruption never leaves half of one."""

import glob
import os
import tempfile
from itertools import count
from pathlib import Path
from uuid import uuid4

from npml_ros.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path` with `content`, or leave it exactly as it was."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{uuid4().hex[:8]}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def keep_numbered_copy(file: Path) -> None:
    """Copy a file to the first free name of `NAME.1.EXT`, `NAME.2.EXT` and so on."""
    names = (file.with_suffix(f".{number}{file.suffix}") for number in count(1))
    write_atomically(next(name for name in names if not name.exists()), file.read_bytes())


def same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    """Whether writing to one path would replace the file at the other."""
    return os.path.realpath(os.path.expanduser(one)) == os.path.realpath(os.path.expanduser(other))


def discard_drafts(path: Path) -> None:
    """Remove what `write_atomically` left beside `path` in a process that was killed."""
    target = path.expanduser().resolve()
    for draft in target.parent.glob(f".{glob.escape(target.name)}.????????.part"):
        draft.unlink(missing_ok=True)


def prepare_folder(path: str | os.PathLike[str]) -> Path:
    """Make a folder for results. If it cannot be written, fail now and not after the work."""
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {path}: {error.strerror}.") from None
    return folder
