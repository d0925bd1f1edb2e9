"""The kernels of the tuner's table in docs/performance.md, for `lanewise tune` and `bench`."""

import lanewise as lw


def product(m: int, n: int, depth: int, dtype: str) -> lw.Tensor:
    A = lw.placeholder((m, depth), dtype, name="A")
    B = lw.placeholder((n, depth), dtype, name="B")
    k = lw.reduce_axis(depth)
    total = "int32" if "int" in dtype else "float32"

    def element(i: lw.Expr, j: lw.Expr) -> lw.Expr:
        return lw.sum(A[i, k].astype(total) * B[j, k].astype(total), axis=k)

    return lw.compute((m, n), element, name="Y")


def softmax(rows: int, columns: int) -> lw.Tensor:
    X = lw.placeholder((rows, columns), "bfloat16", name="X")
    k = lw.reduce_axis(columns)
    Peak = lw.compute((rows,), lambda i: lw.max(X[i, k].astype("float32"), axis=k), name="Peak")
    E = lw.compute(X.shape, lambda i, j: lw.exp(X[i, j].astype("float32") - Peak[i]), name="E")
    Share = lw.compute((rows,), lambda i: 1 / lw.sum(E[i, k], axis=k), name="Share")
    return lw.compute(X.shape, lambda i, j: (E[i, j] * Share[i]).astype("bfloat16"), name="Y")
