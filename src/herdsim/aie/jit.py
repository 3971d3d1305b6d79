"""`iron.jit`: a function that builds a design becomes one that runs it.

In one form the parameters are annotated: `In`, `Out` and `InOut` mark tensors, which the function never sees, and
`CompileTime[T]` marks what it builds from. In the other there are no such marks, and it is given the real tensors.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import numpy as np

from herdsim import artifacts
from herdsim.aie import host
from herdsim.aie.tensors import Tensor
from herdsim.compiler.frontend.builders.errors import View, expect, misuse
from herdsim.compiler.frontend.builders.module import Module
from herdsim.compiler.frontend.iron.design import mlir_mod_ctx
from herdsim.compiler.frontend.lacking import refuse_unknown_keywords
from herdsim.session import Session
from herdsim.simulator.program.model import Program

_T = TypeVar("_T")
_COMPILE_TIME = object()
CompileTime = Annotated[_T, _COMPILE_TIME]

# These steer the real compiler and its cache, and change nothing that is modelled.
_SETTINGS = "is_placed use_cache source_files object_files aiecc_flags compile_flags include_paths full_elf"


class In:
    """Marks a tensor that the design reads."""


class Out:
    """Marks a tensor that the design writes."""


class InOut:
    """Marks a tensor that the design reads and writes."""


_compile_arguments = contextvars.ContextVar[Mapping[str, Any]]("compile_arguments")


@contextlib.contextmanager
def compile_context(**values: Any) -> Iterator[Mapping[str, Any]]:
    """Inside the block, `get_compile_arg` finds these values."""
    token = _compile_arguments.set({**_compile_arguments.get({}), **values})
    try:
        yield _compile_arguments.get()
    finally:
        _compile_arguments.reset(token)


def get_compile_arg(key: str, default: Any = None) -> Any:
    return _compile_arguments.get({}).get(key, default)


class _Unseen:
    """What the function is given for a marked tensor."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        hint = "pass its size and its type as CompileTime parameters"
        raise misuse(f"`{self._name}.{attribute}` is not known while the design is built", hint)


def _role(annotation: Any, namespace: dict[str, Any]) -> str:
    """Whether an annotation marks a "tensor", a "constant" or nothing."""
    if isinstance(annotation, str):
        # Only the mark is looked up, because the type inside it may be imported for the type checker alone.
        with contextlib.suppress(Exception):
            return _role(eval(annotation.partition("[")[0], namespace), {})
        return ""
    if any(annotation is mark for mark in (In, Out, InOut)):
        return "tensor"
    inner = get_args(annotation)
    return (
        "constant"
        if annotation is _COMPILE_TIME or any(_role(one, {}) == "constant" for one in inner)
        else ""
    )


def _key(value: Any) -> Hashable:
    """Values that have one key build one design."""
    if isinstance(value, Tensor):
        return Tensor, value.shape, value.data.dtype
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if isinstance(value, Mapping):
        return frozenset((name, _key(entry)) for name, entry in value.items())
    if inspect.isfunction(value):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, _key(value.__defaults__), _key([one for one in captured if one is not value])
    return (type(value), value) if isinstance(value, Hashable) else repr(value)


class _LoadedVersions:
    """The designs that one jit function has loaded. A benchmark clears them to have them built again."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def _keys(self) -> list[Hashable]:
        return [key for key in host.state().loaded if isinstance(key, tuple) and key[0] is self._generator]

    def __len__(self) -> int:
        return len(self._keys())

    def clear(self) -> None:
        for key in self._keys():
            del host.state().loaded[key]


class CallableDesign(View):
    """Calling it builds the design for these compile-time values, if that is not loaded, and dispatches it once."""

    mlir_generator: Any
    compile_kwargs: dict[str, Any]
    trace_config: Any

    def __init__(self, mlir_generator: Any, *, compile_kwargs: Any = None, **keywords: Any) -> None:
        if isinstance(mlir_generator, CallableDesign):
            compile_kwargs = {**mlir_generator.compile_kwargs, **(compile_kwargs or {})}
            if mlir_generator.trace_config is not None:
                keywords.setdefault("trace_config", mlir_generator.trace_config)
            mlir_generator = mlir_generator.mlir_generator
        self.mlir_generator = mlir_generator
        self._roles: dict[str, str] = {}
        if callable(mlir_generator):
            functools.update_wrapper(self, mlir_generator, updated=())
            namespace = getattr(inspect.unwrap(mlir_generator), "__globals__", {})
            for name, parameter in inspect.signature(mlir_generator).parameters.items():
                self._roles[name] = _role(parameter.annotation, namespace)
        self._is_marked = any(self._roles.values()) or not callable(mlir_generator)
        self.compile_params = [name for name, role in self._roles.items() if role == "constant"]
        self.tensor_params = [name for name, role in self._roles.items() if role == "tensor"]
        refuse_unknown_keywords(
            "iron.jit", keywords, [*_SETTINGS.split(), "trace_config", *self.compile_params]
        )
        bound = {name: value for name, value in keywords.items() if name in self.compile_params}
        self.compile_kwargs = {**(compile_kwargs or {}), **bound}
        self.trace_config = keywords.get("trace_config")

    _kernel_cache = property(lambda self: _LoadedVersions(self.mlir_generator))
    compilable = property(lambda self: self)
    generator_name = property(lambda self: getattr(self.mlir_generator, "__name__", str(self.mlir_generator)))

    def specialize(self, **overrides: Any) -> CallableDesign:
        """The same design, with some compile-time values fixed."""
        return CallableDesign(self, **overrides)

    def _building_arguments(
        self, args: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """What the function is called with, apart from its marked tensors."""
        if not self._is_marked:
            return list(args), keywords
        for name in keywords.keys() - {*self.compile_params, "trace_config"}:
            hint = (
                "pass tensors by position"
                if name in self.tensor_params
                else "annotate it as CompileTime[...]"
            )
            raise misuse(f"`{name}` is no compile-time parameter of {self.generator_name}", hint)
        return [], self.compile_kwargs | {
            name: keywords[name] for name in keywords if name in self.compile_params
        }

    def _module(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if not callable(self.mlir_generator):
            return Path(self.mlir_generator)
        unseen = {name: _Unseen(name) for name in self.tensor_params}
        try:
            inspect.signature(self.mlir_generator).bind(*args, **unseen, **keywords)
        except TypeError as problem:
            hint = "pass each CompileTime parameter by keyword" if self._is_marked else ""
            raise misuse(f"{self.generator_name}: {problem}", hint) from None
        with compile_context(**keywords), mlir_mod_ctx() as built:
            returned = self.mlir_generator(*args, **unseen, **keywords)
        wanted = "what resolve_program() gives"
        return (
            built.module
            if returned is None
            else expect(returned, Module, "what a jit function returns", wanted)
        )

    def _program(self, module: Any) -> Program:
        program = Session.current().compile(module)
        program.name = self.generator_name
        return program

    def __call__(self, *args: Any, **keywords: Any) -> tuple[host.LoadedKernel, host.KernelResult]:
        building = self._building_arguments(args, keywords)
        tracing = keywords.get("trace_config", building[1].get("trace_config", self.trace_config))
        constants = building[1] | {"trace_config": getattr(tracing, "trace_size", None)}
        key = self.mlir_generator, _key(building[0]), _key(constants), host.get_current_device().resolve()

        def load() -> host.LoadedKernel:
            module = self._module(*building)
            loaded = host.LoadedKernel(self._program(module))
            if tracing is not None and isinstance(module, Module):
                loaded._trace_as(module)
            return loaded

        kernel = host.state().load(key, load)
        if self._is_marked:
            self._check_sizes(kernel.program, args)
        else:
            args = tuple(argument for argument in args if isinstance(argument, Tensor | np.ndarray))
        return kernel, kernel.dispatch(args, tracing)

    def _check_sizes(self, program: Program, args: Sequence[Any]) -> None:
        if callable(self.mlir_generator) and len(args) > len(self._roles) - len(self.compile_params):
            message = (
                f"{self.generator_name} takes {len(self.tensor_params)} tensors, and is given {len(args)}"
            )
            raise misuse(message, "pass each CompileTime parameter by keyword")
        for name, parameter, given in zip(self.tensor_params, program.arguments, args, strict=False):
            if parameter.buffer is not None and isinstance(given, Tensor):
                declared = int(np.prod(program.buffers[parameter.buffer].shape))
                if given.numel() != declared:
                    message = f"`{name}` has {given.numel():,} elements, and the runtime sequence declares {declared:,}"
                    raise misuse(message, "pass the compile-time values that go with this tensor")

    def generate_mlir(self) -> Module:
        return self._generated((), {})

    def _generated(self, args: Sequence[Any], keywords: dict[str, Any]) -> Module:
        module = self._module(*self._building_arguments(args, keywords))
        return Module.parseFile(str(module)) if isinstance(module, Path) else module

    def as_mlir(self, *args: Any, **keywords: Any) -> str:
        return str(self._generated(args, keywords))

    def compile(
        self,
        xclbin_path: Any = None,
        inst_path: Any = None,
        elf_path: Any = None,
        full_elf_path: Any = None,
        pdi_path: Any = None,
    ) -> tuple[Path, Path | None]:
        """Write the files that `NPUKernel` loads: at these paths, or else in a temporary folder."""
        if (xclbin_path is None) != (inst_path is None):
            raise misuse("compile() takes `xclbin_path` and `inst_path` together")
        if xclbin_path is None and full_elf_path is None:
            folder = Path(tempfile.mkdtemp(dir=host.scratch_folder()))
            xclbin_path, inst_path = folder / "final.xclbin", folder / "insts.bin"
        paths = [
            path for path in (xclbin_path, inst_path, elf_path, full_elf_path, pdi_path) if path is not None
        ]
        artifacts.write_design(self._program(self._module(*self._building_arguments((), {}))), paths)
        return Path(paths[0]).resolve(), inst_path and Path(inst_path).resolve()

    def _describe(self) -> str:
        return f"the jit function `{self.generator_name}`"

    __repr__ = _describe


def jit(mlir_generator: Callable[..., Any] | Path | None = None, **keywords: Any) -> Any:
    """Use as `@iron.jit`, or with settings and compile-time values as `@iron.jit(n=1024)`."""
    return (
        functools.partial(jit, **keywords)
        if mlir_generator is None
        else CallableDesign(mlir_generator, **keywords)
    )
