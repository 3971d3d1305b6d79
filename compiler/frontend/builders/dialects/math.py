"""The `math` dialect."""

from herdsim.compiler.frontend.builders.dialects.arith import FASTMATH, rows
from herdsim.compiler.frontend.builders.opview import Dialect

DIALECT = Dialect(
    "math",
    rows(
        "operand fastmath:fastmath? -> first",
        """AbsF Acos Acosh Asin Asinh Atan Atanh Cbrt Ceil Cos Cosh Erf Erfc Exp Exp2 ExpM1 Floor Log Log10
        Log1p Log2 Round RoundEven Rsqrt Sin Sinh Sqrt Tan Tanh Trunc""",
    )
    + rows("lhs rhs fastmath:fastmath? -> first", "Atan2 CopySign FPowI PowF")
    + rows("operand fastmath:fastmath? -> bool", "IsFinite IsInf IsNaN IsNormal")
    + rows("operand -> first", "AbsI CtPop")
    + """\
ctlz CountLeadingZerosOp operand -> first
cttz CountTrailingZerosOp operand -> first
ipowi IPowIOp lhs rhs -> first
clampf ClampFOp value min max fastmath:fastmath? -> first
fma FmaOp a b c fastmath:fastmath? -> first
sincos SincosOp operand fastmath:fastmath? -> twice
""",
    attributes=FASTMATH,
)
