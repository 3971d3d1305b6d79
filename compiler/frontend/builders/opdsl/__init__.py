"""OpDSL: a `linalg.generic` written as an index expression, such as `C[D.m, D.n] += A[D.m, D.k] * B[D.k, D.n]`."""
