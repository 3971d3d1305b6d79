"""What lies between the cores in one configuration: its streams, its locks, its shims, and who uses which."""

from collections.abc import Callable

from herdsim.simulator.device.model import Tile
from herdsim.simulator.engine.context import Context
from herdsim.simulator.engine.facts import BadIndex, Halt
from herdsim.simulator.engine.links import SharedLink
from herdsim.simulator.engine.locks import Counter
from herdsim.simulator.engine.packets import Headers, PacketStream
from herdsim.simulator.engine.shims import Shims
from herdsim.simulator.engine.streams import Endpoint, StreamProcess
from herdsim.simulator.program.model import Configuration, Port, Route, Transfer, walk


class Fabric:
    def __init__(self, context: Context, configuration: Configuration) -> None:
        self._context, self.configuration = context, configuration
        self.shims = Shims(context, configuration.is_resident)
        headers: Headers = {}
        self.streams = [
            PacketStream(context, entry, self.shims.end_transfer, headers)
            if entry.is_addressed
            else StreamProcess(context, entry, self.shims.end_transfer)
            for entry in configuration.streams
        ]
        self.locks = [Counter(number, lock) for number, lock in enumerate(context.program.locks)]
        self.endpoints: list[Endpoint] = []
        self._chains: dict[object, object] = {}
        users: dict[Port, set[int]] = {}
        for transfer in (entry for entry in walk(configuration.body) if isinstance(entry, Transfer)):
            for route in transfer.routes:
                users.setdefault(route.port, set()).add(route.stream)
        env = context.scheduler.env
        self.shared_ports = {port: SharedLink(env) for port, streams in users.items() if len(streams) > 1}

    def chain(self, transfer: Transfer, route: Route) -> object:
        """What all the transfers that one issuer does at one end of a stream have in common."""
        return self._chains.setdefault(
            (route.core, route.stream, -1 if transfer.put else route.receiver), object()
        )

    def endpoint(self, transfer: Transfer, core: Tile | None, key: tuple[int, ...]) -> Endpoint:
        """`key` is the channel index, a packet's destination, and then the sizes and strides if they vary."""
        indices, given = key[: len(transfer.indices)], key[len(transfer.indices) :]
        destination, given = (None, given) if transfer.destination is None else (given[0], given[1:])
        route = next((r for r in transfer.routes if (r.core, r.indices) == (core, indices)), None)
        if route is None:
            raise Halt(BadIndex(transfer, indices))
        chain = self.chain(transfer, route)
        endpoint = Endpoint(self._context, transfer, route, given, self.streams[route.stream], chain)
        endpoint.destination = destination
        if route.port in self.shared_ports:
            endpoint.links.append((self.shared_ports[route.port], 1 / endpoint.stream.bytes_per_cycle))
        if endpoint.on_shim:
            self.shims.attach(endpoint)
        self.endpoints.append(endpoint)
        return endpoint


class Endpoints(dict[tuple[int, ...], Endpoint]):
    """One issuer's endpoints of a transfer, each made when it is first needed and not on each trip."""

    def __init__(self, make: Callable[[tuple[int, ...]], Endpoint]) -> None:
        self._make = make

    def __missing__(self, key: tuple[int, ...]) -> Endpoint:
        return self.setdefault(key, self._make(key))
