"""Gives each L1 and L2 buffer its tiles and its addresses. Buffers are static, so all of them have to fit at once."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from herdsim.compiler.mapping.connections import flow, l2_part
from herdsim.compiler.mapping.design import Design, Pin, allocations, returned, users_of
from herdsim.simulator.device.model import Tile, TileLimits
from herdsim.simulator.diagnostics import HerdsimError, Related, error
from herdsim.simulator.program.model import Buffer, Configuration, Home
from herdsim.simulator.program.queries import type_of


class Claim(NamedTuple):
    """Room for one buffer, or for several that share an address."""

    buffers: list[Buffer]
    sizes: list[int]

    @property
    def size_bytes(self) -> int:
        return max(size * buffer.copies for buffer, size in zip(self.buffers, self.sizes, strict=True))

    @property
    def largest(self) -> Buffer:
        return self.buffers[self.sizes.index(max(self.sizes))]

    def add(self, buffer: Buffer, size_bytes: int) -> None:
        self.buffers.append(buffer)
        self.sizes.append(size_bytes)

    def settle(self, tile: Tile, address: int) -> None:
        for buffer, size in zip(self.buffers, self.sizes, strict=True):
            buffer.homes += (Home(tile, address, size),)


def _aligned(size_bytes: int, alignment: int) -> int:
    return -(-size_bytes // alignment) * alignment


def drop_unused(design: Design, configuration: Configuration) -> None:
    """A buffer that nothing reads, writes or returns takes no room."""
    design.dropped |= allocations(configuration).keys() - users_of(configuration).keys() - returned(design)


def _l1_claims(
    design: Design, configuration: Configuration, dropped: Collection[int]
) -> dict[Tile, list[Claim]]:
    tiles: dict[Tile, dict[object, Claim]] = {}
    for number, site in allocations(configuration).items():
        buffer = design.buffers[number]
        if buffer.level == "L1" and number not in dropped:
            pinned = design.pins.get(number, Pin()).tile
            cores = [pinned] if pinned else [core for core, _ in site.issuers() if core]
            sizes = design.l1_slices.get(number, dict.fromkeys(cores, buffer.size_bytes))
            key = buffer if buffer.address_group is None else buffer.address_group
            for core, size_bytes in sizes.items():
                tiles.setdefault(core, {}).setdefault(key, Claim([], [])).add(buffer, size_bytes)
    return {tile: list(claims.values()) for tile, claims in tiles.items()}


def _l1_addresses(design: Design, claims: list[Claim], stack_bytes: int) -> list[int]:
    """Where each claim begins, and then where the last one ends."""
    starts, end = [], stack_bytes
    for claim in claims:
        starts.append(_aligned(end, design.device.core_tile.alignment_bytes))
        end = starts[-1] + claim.size_bytes
    return [*starts, end]


def allocate_l1(design: Design, configuration: Configuration) -> None:
    limits, stack = design.device.core_tile, design.program.stack_bytes
    for tile, claims in _l1_claims(design, configuration, design.dropped).items():
        *starts, end = _l1_addresses(design, claims, stack)
        if end > limits.memory_bytes:
            raise _out_of_memory(f"L1 of core {tile}", claims, end, limits, stack=stack)
        for claim, start in zip(claims, starts, strict=True):
            claim.settle(tile, start)


def _l2_claims(
    design: Design, configuration: Configuration, dropped: Collection[int]
) -> tuple[dict[object, Claim], dict[tuple[int, int], object]]:
    """The claims, and the key of the one that holds each part of each buffer."""
    claims: dict[object, Claim] = {}
    keys: dict[tuple[int, int], object] = {}
    for number, site in allocations(configuration).items():
        buffer = design.buffers[number]
        parts = design.splits[number].parts if number in design.splits else 1
        for part in range(parts if buffer.level == "L2" and number not in dropped else 0):
            group = buffer.address_group, *map(id, site.parents[:2])
            key = keys[number, part] = (number, part) if buffer.address_group is None else group
            claims.setdefault(key, Claim([], [])).add(buffer, buffer.size_bytes // parts)
    return claims, keys


def allocate_l2(design: Design, configuration: Configuration) -> None:
    """Each part goes to its pin, or to the memtile nearest its cores that has the room and the channels.

    Buffers that take turns on a stream need one channel.
    """
    claims, keys = _l2_claims(design, configuration, design.dropped)
    pins = {design.buffers[n]: design.pins[n] for n, _ in keys if n in design.pins and n not in design.splits}
    spill = "split-l2" in design.program.passes or configuration.is_resident
    flows: dict[object, set[tuple[bool, object]]] = {key: set() for key in claims}
    columns: dict[object, list[int]] = {key: [] for key in claims}
    for connection in design.connections:
        for end in connection.ends:
            if (key := keys.get(l2_part(design, end))) is not None:
                flows[key].add((end.site.transfer.put, flow(design, connection)))
                columns[key] += [peer.core[0] for peer in connection.peers(end) if peer.core]

    limits = design.device.memtile
    used = {tile: 0 for tile in design.device.memtiles() if tile[0] < design.columns}
    served: dict[Tile, set[tuple[bool, object]]] = {tile: set() for tile in used}
    chosen: dict[object, Tile] = {}
    total = sum(claim.size_bytes for claim in claims.values())
    if claims and (not used or total > len(used) * limits.memory_bytes):
        where = f"L2, in {len(used)} memtiles," if used else f"{design.device.name} has no memtiles, and L2"
        raise _out_of_memory(where, list(claims.values()), total, limits, tiles=len(used))
    for key, claim in sorted(claims.items(), key=lambda item: -item[1].size_bytes):
        wanted = {tile: Counter(put for put, _ in served[tile] | flows[key]) for tile in used}
        directions = {put for put, _ in flows[key]}
        column = sum(columns[key]) / max(1, len(columns[key]))
        ranked = sorted(
            (
                used[tile] + claim.size_bytes > limits.memory_bytes,
                not pins.get(claim.buffers[0], Pin()).allows(tile),
                sum(max(0, wanted[tile][put] - limits.channels) for put in directions),
                any(home.tile == tile for home in claim.buffers[0].homes),
                abs(tile[0] - column),
                tile,
            )
            for tile in used
        )
        too_large, *_, chosen[key] = ranked[0]
        served[chosen[key]] |= flows[key]
        if too_large and not spill:
            here = [claims[other] for other, tile in chosen.items() if tile == chosen[key]]
            needed = used[chosen[key]] + claim.size_bytes
            raise _out_of_memory(f"L2 of memtile {chosen[key]}", here, needed, limits)
        _fill(claim, chosen[key], used, limits.memory_bytes, limits.alignment_bytes)
    design.part_tiles |= {part: chosen[key] for part, key in keys.items()}


def _fill(claim: Claim, first: Tile, used: dict[Tile, int], capacity: int, alignment: int) -> None:
    """Settle a claim on one memtile. What does not fit there goes on in its neighbours."""
    copies, left = max(buffer.copies for buffer in claim.buffers), claim.sizes
    for tile in sorted(used, key=lambda tile: (tile != first, abs(tile[0] - first[0]))):
        room = (capacity - used[tile]) // copies
        piece = Claim(claim.buffers, [min(size, room) for size in left])
        if room:
            piece.settle(tile, used[tile])
            used[tile] = min(capacity, _aligned(used[tile] + piece.size_bytes, alignment))
        left = [size - taken for size, taken in zip(left, piece.sizes, strict=True)]
        if not any(left):
            return


class Shortage(NamedTuple):
    where: str
    needed: int
    capacity: int
    largest: Buffer


def shortage(
    design: Design,
    configuration: Configuration,
    stack_bytes: int,
    doubled: Collection[int],
    dropped: Collection[int],
) -> Shortage | None:
    """The first memory that would be too small, if some buffers had a second copy. Nothing is allocated."""
    buffers = (design.buffers[number] for number in doubled)
    twins = {buffer: dataclasses.replace(buffer, copies=2) for buffer in buffers}

    def tried(claims: Iterable[Claim]) -> list[Claim]:
        return [
            Claim([twins.get(buffer, buffer) for buffer in claim.buffers], claim.sizes) for claim in claims
        ]

    memories = []
    for tile, claims in _l1_claims(design, configuration, dropped).items():
        needed = _l1_addresses(design, tried(claims), stack_bytes)[-1]
        memories.append((f"L1 of core {tile}", needed, design.device.core_tile.memory_bytes, tried(claims)))
    claims = tried(_l2_claims(design, configuration, dropped)[0].values())
    capacity = design.columns * design.device.memtile_rows * design.device.memtile.memory_bytes
    memories.append(("L2", sum(claim.size_bytes for claim in claims), capacity, claims))
    for where, needed, capacity, claims in memories:
        if needed > capacity:
            return Shortage(where, needed, capacity, max(claims, key=lambda claim: claim.size_bytes).largest)
    return None


def _out_of_memory(
    where: str, claims: list[Claim], needed: int, limits: TileLimits, *, tiles: int = 1, stack: int = 0
) -> HerdsimError:
    capacity = tiles * limits.memory_bytes
    totals: Counter[Buffer] = Counter()
    for claim in claims:
        totals[claim.largest] += claim.size_bytes
    over = needed - capacity
    lines = [f"{where} needs {needed:,} bytes and has {capacity:,}: {over:,} too many"]
    for buffer, size in totals.most_common():
        copies = f", {buffer.copies} copies of {size // buffer.copies:,}" if buffer.copies > 1 else ""
        lines.append(f"{size:>10,}  {buffer.name} ({type_of(buffer)}{copies})")
    lines += [f"{stack:>10,}  the stack"] * bool(stack)
    if padding := needed - stack - totals.total():
        lines.append(f"{padding:>10,}  padding, to align the buffers")
    largest, size = totals.most_common(1)[0]
    second_copies = sum(size - size // buffer.copies for buffer, size in totals.items())
    # A smaller saving may be lost to padding.
    over = _aligned(over, limits.alignment_bytes)
    fixes = []
    if second_copies >= over:
        switch = f'omit_pingpong="{largest.level}" (--without double-buffer-{largest.level.lower()})'
        fixes.append(f"{switch} drops {second_copies:,} bytes of second copies")
    if size > over:
        fixes.append(f"shrink {largest.name} to {(size - over) // largest.copies:,} bytes or fewer")
    if stack > over:
        fixes.append(f"lower stack_size to {stack - over:,}, if the kernel can do with that")
    hint = "any one of these: " + "; ".join(fixes) if len(fixes) > 1 else "".join(fixes)
    if not capacity:
        hint = "move the data straight between L3 and L1"
    others = [(buffer, n) for buffer, n in totals.most_common(8) if buffer is not largest]
    related = [Related(buffer.location, f"{buffer.name} takes {n:,} bytes") for buffer, n in others]
    hint = hint or "no single change is enough; use smaller tiles throughout"
    return error("out-of-memory", "\n".join(lines), largest.location, related=related, hint=hint)
