"""The `unknown-kernel` error, which shows the stand-in to write."""

import keyword

from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.kernels.call import Call


def unknown_kernel(call: Call, reason: str = "") -> HerdsimError:
    """The refusal of a call, with the stand-in to write."""
    lines = [f"the external function {call} has no stand-in and no C++" + (f": {reason}" if reason else "")]
    lines += ["", *(f"    {line}".rstrip() for line in _template(call)), ""]
    hint = (
        "name its C++ with --kernels FILE.cc, build it with `herdsim exec -- make`, "
        "or complete this stand-in and pass its file with --kernels"
    )
    return error("unknown-kernel", "\n".join(lines), call.location, hint=hint)


def _template(call: Call) -> list[str]:
    plain = call.name.isidentifier() and not keyword.iskeyword(call.name)
    options = [] if plain else [repr(call.name)]
    options += [f"object={call.object_file!r}"] if call.object_file else []
    names = [f"arg{i}" for i in range(len(call.operands))]
    outcome = f"return {', '.join(map(str, call.results))}" if call.results else "write the output in place"
    return [
        "import herdsim",
        "",
        f"@herdsim.kernel({', '.join([*options, 'cycles=...'])})  # the cycles that one call takes",
        f"def {call.name if plain else 'stand_in'}({', '.join(names)}):",
        *(f"    # {name}: {operand}" for name, operand in zip(names, call.operands, strict=True)),
        f"    raise NotImplementedError  # {outcome}",
    ]
