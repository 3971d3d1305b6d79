"""A run-time fault in core code, which gathers its place and loop trips on the way out."""

from herdsim.simulator.diagnostics import HerdsimError, Location, error


class Fault(Exception):
    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(code, message, hint)
        self.location: Location | None = None
        self.trips: list[str] = []

    @staticmethod
    def assertion(message: str) -> "Fault":
        return Fault("assertion", f"an assertion fails: {message}")

    @staticmethod
    def division_by_zero() -> "Fault":
        hint = "guard the division, or make sure that the divisor is set"
        return Fault("division-by-zero", "an integer is divided by zero", hint)

    def add_trip(self, loop: Location, trip: int, name: str, index: int) -> None:
        self.trips.append(f"on trip {trip} of the loop at {loop}, where {name or 'its index'} is {index}")

    def as_error(self) -> HerdsimError:
        code, message, hint = self.args
        return error(code, "\n".join([message, *self.trips]), self.location or Location(), hint=hint)
