"""The vector sizes of the processor that Numba compiles for."""

import llvmlite
from numba.core.registry import cpu_target

LLVMLITE_VERSION = llvmlite.__version__
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")

REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16

# A vector spans several registers: their independent chains hide the latency of a polynomial.
VECTOR_BYTES = min(4 * REGISTER_BYTES, 128)
