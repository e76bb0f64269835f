"""One writer for each table: a lock of the system's on a disk, and a lease on object storage."""

import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout
from py4j.protocol import Py4JError, Py4JJavaError

from jobs.core.files import Files
from sidmill.errors import InputError

LEASE_SECONDS = 60.0
RENEWALS_PER_LEASE = 6
POLL_SECONDS = 0.5
_FREE = b"free"


class Lock(Protocol):
    def acquire(self, seconds: float) -> bool:
        """Wait up to that long for the lock, and tell whether it was got."""

    def confirm(self) -> None:
        """Raise unless it is still held."""

    def release(self) -> None: ...


class DiskLock:
    """A lock on a file, which the system frees when its process dies."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path)

    def acquire(self, seconds: float) -> bool:
        with suppress(Timeout):
            self._lock.acquire(timeout=seconds)
        return self._lock.is_locked

    def confirm(self) -> None:
        pass

    def release(self) -> None:
        self._lock.release()


class Lease:
    """A folder of numbered objects, of which the highest is the lease. The next is made by a conditional create.

    Its holder keeps rewriting it. A waiter takes over once it has watched it stand still, so no clocks need agree.
    """

    def __init__(self, files: Files, folder: str) -> None:
        self._files, self._folder = files, folder
        self._number = -1
        self._watched: tuple[object, float] = (None, 0.0)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._one_write = threading.Lock()

    def acquire(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._take():
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_SECONDS)
        self._renewer.start()
        return True

    def confirm(self) -> None:
        self._write(uuid.uuid4().bytes)
        if max(self._numbers()) != self._number:
            raise RuntimeError(f"This job stalled, and another took over {self._folder}. Run it again.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        # A lease that cannot be given back expires.
        with suppress(Py4JError):
            self._write(_FREE)

    def _take(self) -> bool:
        numbers = self._numbers()
        if numbers and not self._is_over(max(numbers)):
            return False
        self._number = max(numbers, default=-1) + 1
        path = self._path(self._number)
        if not self._files.create(path, uuid.uuid4().bytes):
            return False
        numbers = self._numbers()
        # A slow taker can make again a number that a later holder has already cleared away.
        if max(numbers) != self._number:
            return False
        if self._files.create(path, uuid.uuid4().bytes):
            raise InputError(
                f"The store of {self._folder} ignores conditional writes (If-None-Match), so two jobs could lose "
                "each other's commits. Upgrade it, or keep the warehouse elsewhere."
            )
        for number in sorted(numbers)[:-1]:
            self._files.delete(self._path(number))
        return True

    def _is_over(self, number: int) -> bool:
        try:
            state = (number, self._files.read(self._path(number)))
        except (FileNotFoundError, Py4JJavaError) as error:
            if "FileNotFound" in repr(error) + str(error) or "RemoteFileChanged" in str(error):
                return False
            raise
        if state != self._watched[0]:
            self._watched = (state, time.monotonic())
        return state[1] == _FREE or time.monotonic() - self._watched[1] > LEASE_SECONDS

    def _keep_renewing(self) -> None:
        while not self._released.wait(LEASE_SECONDS / RENEWALS_PER_LEASE):
            with suppress(Py4JError):
                self._write(uuid.uuid4().bytes)

    def _write(self, content: bytes) -> None:
        with self._one_write:
            self._files.overwrite(self._path(self._number), content)

    def _numbers(self) -> list[int]:
        found = self._files.children(self._folder) if self._files.exists(self._folder) else []
        return [int(file.name) for file in found if file.name.isdecimal()]

    def _path(self, number: int) -> str:
        return f"{self._folder}/{number:012d}"
