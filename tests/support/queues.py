"""What the tests of arrays and of recordings share."""

import lanewise as lw

# Software drivers run commands one by one, so only this can see that a barrier is missing.
SYNCHRONIZATION_CHECKS = {
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
}


def build_add(device):
    n, k = lw.var("n"), lw.scalar("k", "int32")
    X = lw.placeholder((n,), "int32", name="X")
    Y = lw.compute((n,), lambda i: X[i] + k, name="Y")
    return lw.build(Y, [X, k, Y], target=device)
