"""Writing that leaves either the whole new file, or things as they were."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


class OutputExists(FileExistsError, ValueError):
    """There is a file in the way, and no leave to replace it."""


def check_output(
    path: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    """Refuse a path that may not be written, before any work is spent on it."""
    check_outputs([path], overwrite, inputs)


def check_outputs(
    paths: Iterable[PathLike], overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    """Refuse to write over an input, into one or around one, whatever its name."""
    sources = {_identity(Path(path)): path for path in inputs}
    around = {
        _identity(folder): path
        for path in sources.values()
        for folder in Path(path).resolve().parents
    }
    sources.pop(None, None)
    for path in (Path(each).expanduser() for each in paths):
        places = [_identity(place) for place in (path, *path.resolve().parents)]
        touched = [sources[place] for place in places if place in sources]
        if touched or (places[0] and places[0] in around):
            raise ValueError(
                f"{path}: writing here would change the input "
                f"{touched[0] if touched else around[places[0]]}. Choose another name."
            )
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise ValueError(f"{path}: a device or a pipe cannot be written safely.")
        if os.path.lexists(path) and not overwrite:
            raise OutputExists(
                f"{path} already exists. Choose another name, or allow overwriting "
                "(--overwrite, or overwrite=True)."
            )


@contextmanager
def written_safely(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a free temporary name, for a file or a folder, and then rename it.

    The name ends in ``.partial``, so that what a killed process leaves behind cannot
    be taken for a result. Any error, or Ctrl-C, removes it.
    """
    check_output(path, overwrite)
    target = Path(path).expanduser().resolve()
    partial = _spare_name(target, "partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        # Another program may have taken the name while we wrote.
        check_output(path, overwrite)
        _move_into_place(partial, target)
    except OSError as error:
        unrelated = error.filename and not Path(error.filename).is_relative_to(
            target.parent
        )
        if error.errno is None or unrelated:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        _remove(partial)


def _move_into_place(partial: Path, target: Path) -> None:
    if not (partial.is_dir() and target.is_dir()):
        partial.replace(target)
        return
    # No system call replaces a full folder, so the old one steps aside first.
    old = target.rename(_spare_name(target, "replaced"))
    try:
        partial.rename(target)
    except BaseException:
        old.rename(target)
        raise
    _remove(old)


def _identity(path: Path) -> tuple[int, int] | None:
    """What a file has in common with its links, and its name in other letter case."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


def _spare_name(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.{suffix}")


def _remove(path: Path) -> None:
    if path.is_dir():
        # Renamed first, so that a late write cannot add to it while it is emptied.
        shutil.rmtree(path.rename(_spare_name(path, "partial")), ignore_errors=True)
    elif path.exists():
        path.unlink()
