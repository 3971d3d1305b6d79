"""A run-time fault in core code, which gathers its place and loop trips on the way out."""

from herdsim.simulator.diagnostics import HerdsimError, Location, error


class Fault(Exception):
    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(code, message, hint)
        self.location: Location | None = None
        self.trips: list[str] = []

    def as_error(self) -> HerdsimError:
        code, message, hint = self.args
        return error(code, "\n".join([message, *self.trips]), self.location or Location(), hint=hint)
