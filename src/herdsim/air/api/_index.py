"""Index arithmetic, by the private names that upstream's programs import."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.api.index import IndexExpr
from herdsim.compiler.frontend.api.index import as_index as coerce_index

__all__ = ["IndexExpr", "coerce_index"]

__getattr__ = publish(globals())
