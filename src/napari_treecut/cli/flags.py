"""The flags that ``segment`` and ``apply`` share, and those made from the options."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_type_hints

import typer

from napari_treecut.core.options import METHODS, InputOptions, Option, Options

F = TypeVar("F", bound=Callable[..., Any])

_MOST_BANDS = 100_000
_METAVARS: dict[type | None, str] = {int: "N", float: "VALUE"}
_FLAG_NAMES = {"n_classes": ("--classes", "--n-classes")}
_INPUT_HELP = {option.name: option.help for option in InputOptions.describe()}


def _option(flag: str, metavar: str | None, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


@dataclass(frozen=True, kw_only=True)
class Request:
    """Which images to read, how, and where their labels go."""

    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="IN...", help="Images, or folders of images."),
    ]
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A file, whose suffix picks the format; for several inputs, a folder.",
        ),
    ]
    format: Annotated[
        str | None,
        _option(
            "--format",
            "SUFFIX",
            "Of the files in a folder: tif (the default), ome.tif, ome.zarr, png, npy, "
            "geojson or csv.",
        ),
    ] = None
    overwrite: Annotated[
        bool, _option("--overwrite", None, "Replace outputs, but never an input.")
    ] = False
    scheduler: Annotated[
        str | None,
        _option("--scheduler", "ADDRESS", "Spread large images over a dask cluster."),
    ] = None
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print failures only.")
    ] = False
    stack: Annotated[
        bool, _option("--stack", None, "The inputs are the bands of one image.")
    ] = False
    axes: Annotated[
        str | None,
        _option("--axes", "TCZYX", "A letter for each axis, if the file's are wrong."),
    ] = None
    bands: Annotated[
        str | None,
        _option("--bands", "LIST", "Names, or numbers from 1, such as 1,3-5 or DAPI."),
    ] = None
    mask: Annotated[
        Path | None,
        _option(
            "--mask",
            "PATH",
            "An image that is 0 where pixels are left out, or a folder of such, "
            "named as the inputs are.",
        ),
    ] = None
    nodata: Annotated[
        float | None, _option("--nodata", "VALUE", _INPUT_HELP["nodata"])
    ] = None
    spacing: Annotated[
        str | None, _option("--spacing", "Z,Y,X", _INPUT_HELP["spacing"])
    ] = None

    @classmethod
    def take(cls, flags: dict[str, Any]) -> "Request":
        """Remove this class's flags from all that were given."""
        return cls(**{field.name: flags.pop(field.name) for field in fields(cls)})


def with_flags(parameters: Iterable[inspect.Parameter]) -> Callable[[F], F]:
    """Have typer fill a command's ``**flags`` with these."""

    def decorate(command: F) -> F:
        given = inspect.signature(command).parameters.values()
        own = [each for each in given if each.kind != each.VAR_KEYWORD]
        merged = sorted(
            (each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *parameters)),
            key=lambda each: each.default is not each.empty,
        )
        vars(command)["__signature__"] = inspect.Signature(merged)
        command.__annotations__ = {each.name: each.annotation for each in merged}
        return command

    return decorate


def request_flags() -> list[inspect.Parameter]:
    hints = get_type_hints(Request, include_extras=True)
    parameters = inspect.signature(Request).parameters.values()
    return [each.replace(annotation=hints[each.name]) for each in parameters]


def setting_flags() -> list[inspect.Parameter]:
    """A flag for each setting of any method. ``None`` stands for "not given"."""
    settings = {o.name: o for m in METHODS.values() for o in m.options.settings()}
    return [_flag(option) for option in settings.values()]


def _flag(option: Option) -> inspect.Parameter:
    users = [m for m in METHODS.values() if option in m.options.settings()]
    help = option.help
    if len(users) < len(METHODS):
        help = f"{' and '.join(method.title for method in users)} only. {help}"
    if option.default is not None and option.kind is not bool:
        help += f"  [default: {option.default}]"
    declared = typer.Option(
        *_FLAG_NAMES.get(option.name, [flag_name(option.name)]),
        help=help,
        metavar="|".join(option.choices) or _METAVARS.get(option.kind),
        show_default=False,
    )
    kind: Any = option.kind
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, declared],
    )


def flag_name(option: str) -> str:
    return "--" + option.replace("_", "-")


def method_options(name: str, flags: dict[str, Any]) -> tuple[str, Options]:
    """A method's name in Python and its checked options, from the flags given."""
    method = METHODS.get(name.lower().replace("-", "_"))
    if method is None:
        known = ", ".join(each.replace("_", "-") for each in METHODS)
        raise ValueError(f"--method must be one of {known}, not {name!r}.")
    given = {option: value for option, value in flags.items() if value is not None}
    for option in given.keys() - {each.name for each in method.options.settings()}:
        raise ValueError(f"{flag_name(option)} is no option of {method.title}.")
    return method.name, method.options(**given)


def parse_bands(text: str) -> list[int | str]:
    """Names as they are, and numbers and ranges from 1 as indices from 0."""
    bands: list[int | str] = []
    for word in map(str.strip, text.split(",")):
        first, _, last = word.partition("-")
        if not (first.isdecimal() and (last or first).isdecimal()):
            bands.append(word)
        elif 1 <= int(first) <= int(last or first) <= _MOST_BANDS:
            bands += range(int(first) - 1, int(last or first))
        else:
            raise ValueError(f"--bands counts from 1, in rising ranges, not {word!r}.")
    return bands


def parse_spacing(text: str) -> list[float]:
    try:
        return [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(
            f"--spacing takes numbers such as 2,0.5,0.5: {text!r}."
        ) from None
