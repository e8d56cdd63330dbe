"""The files beside an image from which GDAL takes its place on a map."""

from pathlib import Path


def has_map_sidecar(path: Path) -> bool:
    suffix = path.suffix.lower()
    world_files = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")
    names = [path.stem + end for end in world_files]
    names += [path.stem + end.upper() for end in world_files]
    names += [path.name + end for end in (".aux.xml", ".msk", ".ovr")]
    return any(path.with_name(name).exists() for name in names)
