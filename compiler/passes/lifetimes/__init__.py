"""Passes that make buffers take less room: shorter lifetimes, hoisting, and shared addresses."""

from herdsim.compiler.passes.lifetimes.hoist import hoist_allocations
from herdsim.compiler.passes.lifetimes.share import share_addresses
from herdsim.compiler.passes.lifetimes.shorten import shorten_lifetimes

__all__ = ["hoist_allocations", "share_addresses", "shorten_lifetimes"]
