"""The ``treecut`` command."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from napari_treecut.cli.apply import apply
from napari_treecut.cli.console import cause, note, say
from napari_treecut.cli.demo import demo
from napari_treecut.cli.evaluate import evaluate
from napari_treecut.cli.segment import segment

_BAD_USAGE, _INTERRUPTED = 2, 130
_ALLOCATIONS_PER_COLLECTION = 100_000

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, segment, apply, evaluate):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"treecut {version('napari-treecut')}")
        raise typer.Exit


@app.callback()
def _treecut(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Show the version.", is_eager=True, callback=_show_version
        ),
    ] = False,
) -> None:
    """Segment images with no training, and get a tree of classes."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A failure prints one line."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Looking for garbage among numba's objects, as they are imported and again at
        # the exit, would be a third of a small run.
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        atexit.register(gc.freeze)
    arguments = list(arguments) or ["--help"]
    try:
        with _one_line_warnings(), _stopping_cleanly():
            status = app(arguments, prog_name="treecut", standalone_mode=False) or 0
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except Exception as error:
        if os.environ.get("TREECUT_DEBUG"):
            raise
        # typer's own errors have no public class that all its releases share.
        if usage := getattr(error, "format_message", None):
            note(f"treecut: {usage().rstrip('.')}. See --help.")
            return _BAD_USAGE
        note(f"treecut: {cause(error)}")
        return 1
    if status == _INTERRUPTED:
        note("treecut: Interrupted. No unfinished file was kept.")
    return int(status)


@contextmanager
def _one_line_warnings() -> Iterator[None]:
    def show(message: Any, *where: Any, **more: Any) -> None:
        note(f"treecut: warning: {message}")

    # With no handler at all, Python would print the libraries' log records.
    silence = logging.NullHandler()
    # And GDAL's own threads would print their errors before they are raised.
    os.environ.setdefault("CPL_LOG", os.devnull)
    logging.root.addHandler(silence)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        logging.root.removeHandler(silence)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Take a job scheduler's request to stop as Ctrl-C, which removes partial files."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
