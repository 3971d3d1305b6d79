"""Lays out the folders of one `herdsim exec`, and gives the environment that leads a command to them."""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from herdsim.journal import FOLDER_VARIABLE
from herdsim.simulator.kernels.cxx.paths import install_dir
from herdsim.toolchain.tools import PEANO_TOOLS, TOOLS

_SITE = Path(__file__).resolve().parent / "site"


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Makefiles use $PEANO_INSTALL_DIR without quotes, so a TMPDIR that would need them is passed over."""
    usual = tempfile.gettempdir()
    parent = "/tmp" if shlex.quote(usual) != usual and os.access("/tmp", os.W_OK) else usual
    return tempfile.TemporaryDirectory(prefix="herdsim-", dir=parent, ignore_cleanup_errors=True)


def prepare(folder: Path, target: str) -> dict[str, str]:
    """`target` is the preset that scripts should build for."""
    peano, mlir_aie, python = folder / "peano", folder / "mlir-aie", folder / "bin" / "python"
    own = {FOLDER_VARIABLE: str(folder), "HERDSIM_EXEC_PREFIX": sys.prefix}
    # A Makefile may set PYTHONPATH, and a script may start a Python with an environment of its own.
    start = " ".join(f"{name}={shlex.quote(value)}" for name, value in own.items())
    start += (
        f' PYTHONPATH={shlex.quote(str(_SITE))}"${{PYTHONPATH:+:$PYTHONPATH}}" exec {shlex.quote(_python())}'
    )
    for name in ("python", "python3", "python{}.{}".format(*sys.version_info)):
        _script(python.with_name(name), start)
    # The user's own aie-opt stays, since `which aie-opt` is how a Makefile finds their copy of mlir-aie.
    tools = [name for name in TOOLS if name != "aie-opt" or not shutil.which(name)]
    for place, names in ((peano, list(PEANO_TOOLS)), (mlir_aie, tools)):
        for name in names:
            _script(place / "bin" / name, f"{start} -P -m herdsim.toolchain.tools {name}")
    for part in install_dir(_own_copy()).iterdir():
        (mlir_aie / part.name).symlink_to(part)
    return {
        **os.environ,
        **own,
        "AIR_TARGET_DEVICE": target,
        "PEANO_INSTALL_DIR": str(peano),
        "MLIR_AIE_INSTALL_DIR": str(mlir_aie),
        "PATH": os.pathsep.join([str(python.parent), str(mlir_aie / "bin"), *os.get_exec_path()]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_SITE), os.environ.get("PYTHONPATH")])),
    }


def _python() -> str:
    """Inside another `herdsim exec`, sys.executable is that one's script."""
    return os.path.join(sys.prefix, "bin", "python3") if FOLDER_VARIABLE in os.environ else sys.executable


def _own_copy() -> Path | None:
    """The user's installed mlir-aie, if it has the library of kernels."""
    opt = shutil.which("aie-opt")
    places = [os.environ.get("MLIR_AIE_INSTALL_DIR"), opt and Path(opt).resolve().parent.parent]
    return next((Path(p) for p in places if p and Path(p, "include", "aie_kernels").is_dir()), None)


def _script(path: Path, command: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n{command} "$@"\n')
    path.chmod(0o755)
    # Caches of builds tell toolchains apart by the time of their programs, so it is that of herdsim's installation.
    installed = os.path.getmtime(__file__)
    os.utime(path, (installed, installed))
