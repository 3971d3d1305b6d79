"""OpDSL: a `linalg.generic` written in indices, such as `C[D.m, D.n] += A[D.m, D.k] * B[D.k, D.n]`."""
