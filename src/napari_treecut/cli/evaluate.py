"""``treecut evaluate``: scores of label files against ground truth."""

from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    labels: Annotated[
        list[Path],
        typer.Argument(
            metavar="LABELS...", help="Label images, .treecut files, or folders."
        ),
    ],
    truth: Annotated[
        list[Path],
        typer.Option(
            "--truth",
            metavar="TRUTH",
            help="A label image, or a folder of them named as the labels are. "
            "Repeat it to average over several people's.",
        ),
    ],
    ignore: Annotated[
        str,
        typer.Option(
            metavar="auto|none|VALUE",
            help="The truth's value for unlabelled pixels. auto: 0, unless the truth "
            "is a mask, with one other value.",
        ),
    ] = "auto",
    match: Annotated[
        bool,
        typer.Option(help="Pair the classes for most agreement, or by their numbers."),
    ] = True,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON: an object for each file.")
    ] = False,
    csv: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write a row of scores for each file."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the CSV file.")
    ] = False,
) -> None:
    """Score label images against ground truth."""
    from napari_treecut.cli.scoring import Scoring

    scoring = Scoring(labels, truth, ignore, match)
    if not scoring.run(as_json, csv, overwrite):
        raise typer.Exit(1)
