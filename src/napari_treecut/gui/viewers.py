"""What widgets need of the viewer that napari hands them."""

from typing import TypeVar

T = TypeVar("T")


def unwrapped(proxy: T) -> T:
    """A viewer or layer without napari's proxy, which breaks ``is`` and weak refs."""
    return getattr(proxy, "__wrapped__", proxy)
