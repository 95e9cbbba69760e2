"""The disk cache of compiled functions.

Each entry is one file, named for a digest of all that its machine code depends on and prefixed
with a checksum. An entry from another release is never opened, and a damaged one is never loaded.
"""

import hashlib
import re
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

_IMPORT = re.compile(rb"^from (pymcp[\w.]*) import", re.MULTILINE)
_CHECKSUM_SIZE = hashlib.sha256().digest_size
PACKAGE_CACHE_DIRECTORY = Path(__file__).parent / "__pycache__"


@cache
def _scan_module(module: ModuleType) -> tuple[bytes, list[str]]:
    """Return the digest of a module's source, and the pymcp modules that it imports."""
    source = Path(str(module.__file__)).read_bytes()
    imports: list[str] = []
    # A package's attributes depend on which submodules were imported so far.
    if not hasattr(module, "__path__"):
        imports += [match.decode() for match in _IMPORT.findall(source)]
        imports += [
            value.__name__
            for value in vars(module).values()
            if isinstance(value, ModuleType) and value.__name__.startswith("pymcp.")
        ]
    return hashlib.sha256(source).digest(), imports


def compute_source_digest(module_name: str) -> str:
    """Hash the source of a module and of every pymcp module that it imports, recursively."""
    digests: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        if (name := pending.pop()) not in digests:
            digests[name], imports = _scan_module(sys.modules[name])
            pending += imports
    return hashlib.sha256(b"".join(digests[name] for name in sorted(digests))).hexdigest()


class FileCache:
    """The entries of one function. It reads all `directories` and writes the first writable one."""

    def __init__(self, module_name: str, function_name: str, directories: Sequence[Path]) -> None:
        self._directories = directories
        self._stem = re.sub(r"[^\w.]", "", f"{module_name}.{function_name}")
        # Hashing at import keeps an upgrade during this process from relabeling the old code.
        self._prefix = f"{self._stem}-{compute_source_digest(module_name)[:16]}"

    def read(self, key: str) -> bytes | None:
        """Return the payload of `key`, or None if no directory holds an intact entry."""
        for directory in self._directories:
            with suppress(OSError):
                content = (directory / self._format_file_name(key)).read_bytes()
                checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
                if hashlib.sha256(payload).digest() == checksum:
                    return payload
        return None

    def write(self, key: str, payload: bytes) -> None:
        """Store `payload` atomically. If no directory is writable, each process compiles."""
        for directory in self._directories:
            temporary_path = directory / f"{uuid.uuid4().hex}.tmp"
            try:
                directory.mkdir(parents=True, exist_ok=True)
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(directory / self._format_file_name(key))
            except OSError:
                with suppress(OSError):
                    temporary_path.unlink()
                continue
            if directory == PACKAGE_CACHE_DIRECTORY:  # other directories serve other installations
                self._remove_stale_entries(directory)
            return

    def _format_file_name(self, key: str) -> str:
        return f"{self._prefix}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"

    def _remove_stale_entries(self, directory: Path) -> None:
        for path in directory.glob(f"{self._stem}-*.nbc"):
            if not path.name.startswith(self._prefix):
                with suppress(OSError):
                    path.unlink()
