"""MLIR-AIR's cache of builds. herdsim builds no binary, so it neither reads nor writes the cache's folder."""

from typing import Any

from herdsim.air._exports import publish

ENV = "AIR_COMPILE_CACHE"


def entry_for(*build: Any, **options: Any) -> None:
    """None, which is how upstream says that a build is not cached."""


__getattr__ = publish(globals())
