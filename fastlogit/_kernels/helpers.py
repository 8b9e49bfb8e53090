"""What a helper thread runs."""

from .jit import kernel
from .simd import serve


@kernel
def stand_by(board: int, patience: int) -> None:
    serve(board, patience)
