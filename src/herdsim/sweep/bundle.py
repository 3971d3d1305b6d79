"""Carries a sweep's files to a machine that does not share this one's filesystem."""

import ast
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import read_text
from herdsim.sweep.job import Job

MAX_BUNDLE_BYTES = 256 << 20


def gather(jobs: Iterable[Job], extra: Iterable[str]) -> dict[str, bytes]:
    """By absolute path: the jobs' own files, the modules beside them that they import, files that their arguments
    name, and the `extra` files and folders."""
    own: set[str] = set()
    named: set[str] = set()
    for job in jobs:
        own.update(job.files)
        named.update(os.path.join(job.directory, _split(word)[1]) for word in job.arguments)
    paths = {Path(os.path.abspath(path)) for path in own | named if os.path.isfile(path)}
    for script in (Path(path) for path in own if path.endswith(".py")):
        _add_imports(script, script.parent, paths)
    for path in (Path(os.path.abspath(path)) for path in extra):
        if not path.exists():
            raise error("input", "there is no such file or folder to send", Location(str(path)))
        paths.update(_files_under(path))
    try:
        if (size := sum(path.stat().st_size for path in paths)) > MAX_BUNDLE_BYTES:
            message = (
                f"the files to send hold {size >> 20} MiB, and the limit is {MAX_BUNDLE_BYTES >> 20} MiB"
            )
            raise error(
                "input", message, hint="put large data on the workers, and have the script open it there"
            )
        return {str(path): path.read_bytes() for path in sorted(paths)}
    except OSError as problem:
        raise error(
            "input", f"cannot read the file: {problem.strerror}", Location(problem.filename)
        ) from None


def _split(word: str) -> tuple[str, str]:
    """An argument as `--name=`, if it starts so, and the rest."""
    at = word.find("=") + 1 if word.startswith("-") else 0
    return word[:at], word[at:]


def _files_under(path: Path, pattern: str = "*") -> Iterator[Path]:
    for file in path.rglob(pattern) if path.is_dir() else [path]:
        hidden = any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts)
        if file.is_file() and not hidden:
            yield file


def _add_imports(module: Path, folder: Path, paths: set[Path]) -> None:
    try:
        tree = ast.parse(read_text(module) if module.read_bytes().strip() else "")
    except (SyntaxError, RecursionError):
        return  # The point reports it.
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        for top in (name.partition(".")[0] for name in names):
            package = _files_under(folder / top, "*.py") if (folder / top).is_dir() else ()
            for file in {*_files_under(folder / f"{top}.py"), *package} - paths:
                paths.add(file)
                _add_imports(file, folder, paths)


def unpack(files: Mapping[str, bytes], job: Job, root: Path) -> Job:
    """Lay the files out under `root` as they were. Returns the job as it has to be run there."""

    def moved(path: str) -> str:
        return str(root.joinpath(*PurePath(path).parts[1:]))

    def argument(word: str) -> str:
        prefix, path = _split(word)
        return prefix + moved(os.path.normpath(path)) if os.path.normpath(path) in files else word

    os.makedirs(moved(job.directory), exist_ok=True)
    for path, content in files.items():
        os.makedirs(os.path.dirname(moved(path)), exist_ok=True)
        Path(moved(path)).write_bytes(content)
    return job._replace(
        program=moved(job.program),
        directory=moved(job.directory),
        arguments=tuple(map(argument, job.arguments)),
        kernels=tuple(map(moved, job.kernels)),
        args_file=job.args_file and moved(job.args_file),
    )


def original_name(name: str, job: Job, root: Path) -> str | None:
    """What the sender calls something that a point read. None for a file that is the worker's own."""
    if name.startswith("$"):
        return name
    path = PurePath(name)
    return str(PurePath(job.directory).anchor / path.relative_to(root)) if path.is_relative_to(root) else None
