"""Atomic writes, and the checksum trailer that ends a saved fit."""

import errno
import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

from pymcp.errors import McpError

# HDF5 ignores the trailer. It is given only files that pass the check, because damage to its own
# structures can make it loop forever.
_TRAILER_PREFIX = b"\npymcp sha256 "
_TRAILER_SIZE = len(_TRAILER_PREFIX) + 64
_CHUNK_SIZE = 2**20


def resolve_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise McpError(f"path must be a string or a Path, not {type(path).__name__}.")
    return Path(path).expanduser().resolve()


def check_writable(path: Path) -> None:
    """Raise the `OSError` that opening `path` would, since a rename ignores the file's mode."""
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "The directory does not exist", str(path.parent))
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "The path is a directory", str(path))
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))


def write_with_checksum(path: Path, content: memoryview) -> None:
    """Replace `path` atomically by `content` and its checksum. An existing file's mode is kept."""
    trailer = _TRAILER_PREFIX + hashlib.sha256(content).hexdigest().encode()
    if path.exists() and not path.is_file():  # a device or a pipe, which a rename would destroy
        path.write_bytes(bytes(content) + trailer)
        return
    with tempfile.TemporaryDirectory(prefix=".pymcp-", dir=path.parent) as directory:
        temporary_path = Path(directory, "fit.nc")
        with temporary_path.open("wb") as file:
            file.writelines([content, trailer])
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)


def verify_checksum(file: BinaryIO) -> None:
    content_size = file.seek(max(file.seek(0, os.SEEK_END) - _TRAILER_SIZE, 0))
    trailer, digest = file.read(), hashlib.sha256()
    if not trailer.startswith(_TRAILER_PREFIX):
        raise McpError("The file is not a fit saved by pymcp, or is damaged, as by a partial copy.")
    file.seek(0)
    for start in range(0, content_size, _CHUNK_SIZE):
        digest.update(file.read(min(_CHUNK_SIZE, content_size - start)))
    if trailer != _TRAILER_PREFIX + digest.hexdigest().encode():
        raise McpError("The file is damaged: its contents do not match their checksum.")
