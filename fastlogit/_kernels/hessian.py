"""The Hessian of the loss, from the Gram matrices of pairs of classes."""

from .jit import kernel
from .signatures import Indices, Indices2, Reals, RealsOut2, Strided3


@kernel
def assemble(
    grams: Strided3, pairs: Indices2, places: Indices, ridge: Reals, shared: float, hessian: RealsOut2
) -> None:
    """Each pair takes its Gram from the two blocks between its classes, and adds it to their own.

    Class k has block `places[k]`, or none if that is negative. The diagonal of each class's own block gains
    `ridge`, and that of every block loses `shared` times as much. Only the Grams' lower triangles are read.
    """
    size = len(ridge)
    for pair in range(len(pairs)):
        for turn in range(4):
            k, other = places[pairs[pair, turn >> 1]], places[pairs[pair, turn & 1]]
            if k >= 0 and other >= 0:
                sign = 1.0 if k == other else -1.0
                for a in range(size):
                    for b in range(size):
                        hessian[k * size + a, other * size + b] += sign * grams[pair, max(a, b), min(a, b)]
    for i in range(len(hessian)):
        hessian[i, i] += ridge[i % size]
        for j in range(i % size, len(hessian), size):
            hessian[i, j] -= shared * ridge[i % size]
