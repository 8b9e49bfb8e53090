"""The disk cache of machine code.

Numba's own cache checks only the file that defines a function, raises where no folder is writable, and
lets racing writers mix up signatures. This one names each entry by everything that its code depends on.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from .simd.target import LLVMLITE_VERSION

_SOURCES = Path(__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _stamp() -> str:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {LLVMLITE_VERSION}".encode())
    for source in sorted(_SOURCES.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


# Taken at import: after an upgrade, a process that is still running must not file old code as new.
_STAMP = _stamp()


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "fastlogit")]
    return [_SOURCES / "__pycache__", Path(user_cache_dir("fastlogit", appauthor=False))]


class KernelCache:
    """What a Numba dispatcher expects of its `_cache`. A failed load is a miss; a failed save is ignored."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        key = hashlib.sha256(f"{_STAMP} {signature} {codegen.magic_tuple()}".encode()).hexdigest()
        return [folder / f"{self._name}-{key[:32]}.kernel" for folder in _folders()]

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                content = path.read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        payload = dumps(compiled._reduce())
        for path in self._paths(signature, compiled.codegen):
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()
