"""Turns what a compiler printed into a diagnostic at the kernel's own line."""

import linecache
import os
import re

from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error
from herdsim.simulator.kernels.cxx.paths import is_own_header

_PLACE = re.compile(
    r"^(?:In file included from )?(.+?):(\d+):(?:(\d+):)? *(?:(?:fatal )?(error|note): )?(.*)$", re.M
)
_NO_FILE = re.compile("file not found|No such file")
# No compiler takes these. Any other error may come from herdsim's headers, or from the host's wider types.
_WRONG_EVERYWHERE = re.compile(
    "^(expected|extraneous|unterminated|stray|missing terminating|#e(lse|lif|ndif) without)|static assertion failed"
)
_UNKNOWN_NAME = re.compile(
    "undeclared identifier|no (member|template|type) named|unknown type name|no matching (member )?function"
    "|undefined template|deleted function|not declared|is not a member of|has no member|does not name a"
    "|not been declared|incomplete type|invalid operands|no match for"
)
_LACKING = "check the spelling and the -D flags; if Peano builds this, herdsim's AIE API lacks it, so write a stand-in"
_DIFFERING = (
    "if Peano builds this, the host differs: pointers, long and size_t have 64 bits (cast a pointer to uintptr_t), "
    "a native vector is an aie::vector, and there is no AIE assembly"
)


def build_error(output: str, source: str) -> HerdsimError:
    """What herdsim's headers or the host may be to blame for is `unsupported`, and the rest is the user's to mend."""
    lines = [
        (Location(os.path.abspath(file), int(line), int(column or 0)), kind, text)
        for file, line, column, kind, text in _PLACE.findall(output)
    ]
    errors = [number for number, (_, kind, _) in enumerate(lines) if kind == "error"]
    if not errors:
        return error("input", f"the kernel cannot be built\n{output.strip()}", Location(source))
    place, _, text = lines[errors[0]]
    in_api = is_own_header(place.file)
    if in_api:
        # Clang says after the error where a template was used, and gcc before it.
        around = lines[errors[0] : (*errors, None)[1]] + lines[: errors[0]][::-1]
        place = next((other for other, _, _ in around if not is_own_header(other.file)), Location(source))
    later = (lines[number] for number in errors[1:])
    related = [Related(other, words) for other, _, words in later if not is_own_header(other.file)]
    if _NO_FILE.search(text):
        code, hint = "unsupported" if re.search("aie|adf", text) else "input", "name its folder with -I"
    elif "__bf16 is not supported" in text:
        code, hint = (
            "unsupported",
            "this clang++ is too old: pip install 'herdsim[cxx]', or use version 16 or later",
        )
    elif in_api or _UNKNOWN_NAME.search(text):
        code, hint = "unsupported", _LACKING
    elif _WRONG_EVERYWHERE.search(text) or _is_error_directive(place):
        code, hint = "syntax", ""
    else:
        code, hint = "unsupported", _DIFFERING
    return error(code, f"the kernel does not compile: {text}", place, related=related, hint=hint)


def _is_error_directive(place: Location) -> bool:
    """Clang prints only the words of an `#error`."""
    return bool(re.match(r"\s*#\s*error", linecache.getline(place.file, place.line)))
