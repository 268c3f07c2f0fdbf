"""Keeps two commands from writing one folder at once."""

from __future__ import annotations

import weakref
from contextlib import suppress
from pathlib import Path

import filelock

LOCK_FILE = ".lock"


class FolderLock:
    """Makes `folder` if it is missing, and holds it until `close` or until this object is gone.

    The operating system keeps the lock, so it ends with the process, however that ends.
    """

    def __init__(self, folder: Path) -> None:
        if folder.is_file():
            raise FileExistsError(f"{folder} is a file, and a folder is needed")
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.resolve() / LOCK_FILE, timeout=0, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FileExistsError(f"{folder} is in use: another command is writing it") from None
        self._release = weakref.finalize(self, _release, lock)

    def close(self) -> None:
        """Release the folder, and remove the lock's file."""
        self._release()


def _release(lock: filelock.BaseFileLock) -> None:
    # Removed while it is held, since filelock rejects a lock won on a file that is gone. Windows
    # cannot remove an open file, and there filelock removes it on release.
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()
