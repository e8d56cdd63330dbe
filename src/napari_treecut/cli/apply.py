"""``treecut apply``. Nothing heavy is imported until it runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_treecut.cli.flags import Request, request_flags, with_flags


@with_flags(request_flags())
def apply(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A .treecut file, as --save writes.")
    ],
    rescale: Annotated[
        bool,
        typer.Option(
            "--rescale", help="Refit the scaling, for another unit or exposure."
        ),
    ] = False,
    **flags: Any,
) -> None:
    """Label images with the classes, numbers and names of a saved result."""
    from napari_treecut.api.archive import load
    from napari_treecut.cli.run import Run

    run = Run(Request.take(flags), reads=[model])
    with run.started():
        saved = load(model).group()
        run.label_all(
            lambda _, raster, progress: saved.apply(
                raster, rescale=rescale, progress=progress
            )
        )
