"""The files that a host opens, and the context that holds one on the device."""

from __future__ import annotations

import hashlib
import os
from functools import cached_property
from typing import Any
from uuid import UUID

from herdsim import artifacts
from herdsim.artifacts import Artifact
from herdsim.compiler.frontend.builders.errors import expect, wrong
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.loaded import Loaded
from herdsim.pyxrt import devices
from herdsim.pyxrt.devices import Constant, refusal
from herdsim.session import Session
from herdsim.simulator.diagnostics import HerdsimError

LEADING_ARGUMENTS = 3
"""An xclbin's kernel takes an opcode, the instructions and their count before the design's own arguments."""

_DEFAULT_KERNEL = "MLIR_AIE"
_LEAST_BUFFERS = 5


class Binary(PublicObject):
    """Made from a file's name. The backend, which has the design at hand, gives that."""

    def __init__(self, path: Any) -> None:
        if isinstance(path, Artifact):
            self._artifact = path
            return
        if not isinstance(path, str | os.PathLike):
            raise wrong(f"the file of an {type(self).__name__}", "a path", path)
        try:
            self._artifact = artifacts.read_artifact([path])
        except HerdsimError as problem:
            if problem.diagnostic.code == "input":
                raise devices.XRTError(problem.diagnostic) from None
            raise

    def _check_kernel(self, name: str) -> None:
        """A name may pick one instance of a kernel, as in `name:{instance}`."""
        known = self._artifact.kernels
        if known and expect(name, str, "the name of a kernel").partition(":{")[0] not in known:
            raise refusal(f"the {type(self).__name__} has no kernel {name!r}", f"it has {', '.join(known)}")


class elf(Binary):
    """A design with its instructions."""


class module(PublicObject):
    """An ELF that gives only the instructions, for a context that an xclbin has configured."""

    def __init__(self, of: elf) -> None:
        self._artifact = expect(of, elf, "what a module is made from", "an elf")._artifact


class xclbinkernel(PublicObject):
    def __init__(self, name: str, arguments: int) -> None:
        self._name, self._arguments = name, arguments

    def get_name(self) -> str:
        return self._name

    def get_num_args(self) -> int:
        return self._arguments


class xclbin(Binary):
    """A design whose instructions come in a buffer of their own."""

    def get_kernels(self) -> list[xclbinkernel]:
        count = LEADING_ARGUMENTS + max(_LEAST_BUFFERS, len(self._artifact.program.arguments))
        return [xclbinkernel(name, count) for name in self._artifact.kernels or (_DEFAULT_KERNEL,)]

    def get_uuid(self) -> uuid:
        return uuid(self)


class uuid(PublicObject):
    def __init__(self, of: xclbin) -> None:
        self._xclbin = expect(of, xclbin, "what a uuid names", "an xclbin")

    @cached_property
    def _text(self) -> str:
        return str(UUID(bytes=hashlib.sha256(self._xclbin._artifact.text().encode()).digest()[:16]))

    def to_string(self) -> str:
        return self._text


class hw_context(PublicObject):
    """A design on the device. What its tiles hold carries over from one run to the next."""

    class access_mode(Constant):
        exclusive, shared = 0, 1

    exclusive, shared = access_mode

    def __init__(self, device: devices.device, binary: Any, mode: access_mode = shared) -> None:
        expect(device, devices.device, "the device of a context")
        if isinstance(binary, uuid | str):
            binary = binary._xclbin if isinstance(binary, uuid) else xclbin(binary)
        self._binary = expect(binary, Binary, "what a context loads", "an xclbin, its uuid, or an elf")
        # One xclbin may serve several sequences, and the instructions hold the whole of the one to run.
        self._sequences: dict[bytes, Artifact] = {}
        self._loaded: dict[int, Loaded] = {}

    def _sequence(self, instructions: bytes) -> Artifact:
        if instructions not in self._sequences:
            subject = "the buffer of instructions"
            self._sequences[instructions] = artifacts.artifact_in(instructions, subject, user_location())
        return self._sequences[instructions]

    def _design(self, artifact: Artifact) -> Loaded:
        if (key := id(artifact.program)) not in self._loaded:
            self._loaded[key] = Loaded(Session.current().stored(artifact.program))
        return self._loaded[key]
