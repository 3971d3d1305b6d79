"""The rule that no token starts a core: a herd or a segment runs alongside the transfers that feed and drain it.

Async IR may make a herd wait for the put that feeds it, or a get wait for the herd that it drains. AIR's channels
hold one whole put, so there that is no hang, and on the hardware cores run from the start. Our streams hold less.
Where a put does not fit, such a token could never fire, and the channel already gives the order that it stood for.
So the later of the two waits for what the earlier waits for, and the run notes it.
"""

from collections.abc import Iterator

from herdsim.simulator.engine.facts import Report, TokenPassed
from herdsim.simulator.engine.tasks import Task, Tokens
from herdsim.simulator.program import dtypes, model
from herdsim.simulator.program.model import Configuration, Instruction
from herdsim.simulator.program.queries import element_count

Site = model.Herd | model.Segment | model.Launch | model.Transfer


def _channel_ends(
    body: list[Instruction], scopes: frozenset[Site] = frozenset()
) -> Iterator[tuple[model.Transfer, frozenset[Site]]]:
    """Each put and get of a channel, with the herds and the segments around it."""
    for entry in body:
        if isinstance(entry, model.Transfer) and not entry.is_dma:
            yield entry, scopes
        around = scopes | {entry} if isinstance(entry, model.Herd | model.Segment) and entry.name else scopes
        for inner in model.bodies(entry):
            yield from _channel_ends(inner, around)


class FreeRunning:
    """`sites` are those that the rule concerns. The controller passes their tokens through `tokens_for`."""

    def __init__(self, configuration: Configuration, report: Report) -> None:
        self._report = report
        self._behind: dict[Task, tuple[Site, Tokens]] = {}
        ends = list(_channel_ends(configuration.body))
        gets: dict[int, dict[model.Transfer, frozenset[Site]]] = {}
        for get, scopes in ends:
            for route in () if get.put else get.routes:
                gets.setdefault(route.stream, {})[get] = scopes
        pairs: set[tuple[Site, Site]] = set()
        for put, senders in ends:
            size_bytes = (element_count(put) or 0) * dtypes.itemsize(put.view.dtype) * put.put
            for stream in {route.stream for route in put.routes}:
                if size_bytes > configuration.streams[stream].room_bytes:
                    for get, receivers in gets.get(stream, {}).items():
                        pairs.update((scope, put) for scope in receivers - senders)
                        pairs.update((get, scope) for scope in senders - receivers)
        self._alongside = {(later, earlier) for later, earlier in pairs if later.after and earlier.token}
        self.sites = {site for pair in self._alongside for site in pair}

    def tokens_for(self, site: Site, tokens: Tokens) -> Tokens:
        """What a site really waits for, given the tokens that it names."""
        kept: list[Task | None] = []
        for token in tokens:
            if token in self._behind and (site, self._behind[token][0]) in self._alongside:
                earlier, own = self._behind[token]
                self._report(TokenPassed(site, earlier))
                kept += self.tokens_for(site, own)
            else:
                kept.append(token)
        return tuple(kept)

    def issued(self, site: Site, tokens: Tokens, token: Task | None) -> None:
        """Remember what stands behind a site's own token."""
        if token is not None and site in self.sites:
            self._behind[token] = site, tokens

    def forget_ended(self) -> None:
        self._behind = {token: entry for token, entry in self._behind.items() if not token.order}
