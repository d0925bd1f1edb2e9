"""The kernel of the tuner's table in docs/performance.md, for `lanewise tune` and `bench`."""

import lanewise as lw


def product(m: int, n: int, depth: int, dtype: str) -> lw.Tensor:
    A = lw.placeholder((m, depth), dtype, name="A")
    B = lw.placeholder((n, depth), dtype, name="B")
    k = lw.reduce_axis(depth)
    total = "int32" if "int" in dtype else "float32"

    def element(i: lw.Expr, j: lw.Expr) -> lw.Expr:
        return lw.sum(A[i, k].astype(total) * B[j, k].astype(total), axis=k)

    return lw.compute((m, n), element, name="Y")
