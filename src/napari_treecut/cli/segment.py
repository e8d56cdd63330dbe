"""``treecut segment``. Nothing heavy is imported until it runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_treecut.cli.flags import (
    Request,
    method_options,
    request_flags,
    setting_flags,
    with_flags,
)
from napari_treecut.core.options import METHODS


@with_flags([*request_flags(), *setting_flags()])
def segment(
    method: Annotated[
        str,
        typer.Option(
            metavar="|".join(METHODS).replace("_", "-"),
            help=" ".join(f"{each.title}: {each.advice}" for each in METHODS.values()),
        ),
    ] = "tsmrf-k",
    save: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Also write a .treecut file, for apply."),
    ] = None,
    each: Annotated[
        bool,
        typer.Option("--each", help="Fit each input by itself, not one model to all."),
    ] = False,
    group: Annotated[
        bool,
        typer.Option("--group", help="Make Tcut's regions that look alike one class."),
    ] = False,
    scribbles: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Sparse labels that name and steer the classes; with --each, a folder "
            "of such, named as the inputs are.",
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Find the classes of images, and write their labels."""
    request = Request.take(flags)
    name, options = method_options(method, flags)
    from napari_treecut.cli.fitting import Fitting

    Fitting(name, options, group, scribbles).run(request, each, save)
