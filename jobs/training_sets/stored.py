"""An export that is already there. Only the files that sidmill wrote into it are ever removed."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jobs.core.files import Files, FileStatus
from jobs.core.warehouse import Warehouse
from jobs.files.writer import UNFINISHED_PREFIX
from sidmill.training.folders import MANIFEST

EXPORTS_FOLDER = "exports"
# While an export is being replaced, this file stands in for its manifest, and lists the old files and the new.
REPLACING = "_replacing"
# A manifest of an earlier release lists no files. Those releases wrote these.
_UNLISTED = re.compile(r"[\w-]+/[\w-]+-\d{5}\.parquet|tokens\.txt|dataset_info\.json|encoder/.*")


@dataclass
class StoredExport:
    files: Files
    path: str
    kind_folder: str | None = None
    """Its folder's parent, if it lies at `exports/KIND/NAME` in the warehouse."""

    @cached_property
    def manifest(self) -> dict[str, Any] | None:
        for name in (REPLACING, MANIFEST):
            with suppress(FileNotFoundError, ValueError):
                if isinstance(manifest := json.loads(self.files.read(f"{self.path}/{name}") or "{}"), dict):
                    return manifest
        return None

    @property
    def is_unfinished(self) -> bool:
        """Whether it is the hidden folder in which an export is built."""
        return self.path.rpartition("/")[2].startswith(UNFINISHED_PREFIX)

    @property
    def written_ms(self) -> int:
        return max((file.modified_ms for file in self.own_files()), default=self.files.status(self.path).modified_ms)

    def name_of(self, file: FileStatus) -> str:
        return file.path.removeprefix(f"{self.path}/")

    def own_files(self) -> list[FileStatus]:
        """Return the files that an export wrote here, with the manifest first."""
        listed = (self.manifest or {}).get("files")

        def is_own(name: str) -> bool:
            return name == MANIFEST or (bool(_UNLISTED.fullmatch(name)) if listed is None else name in listed)

        found = self.files.walk(self.files.status(self.path)) if self.manifest is not None else ()
        return sorted((file for file in found if is_own(self.name_of(file))), key=lambda file: file.name != MANIFEST)

    def remove(self) -> None:
        if self.is_unfinished:
            self.files.delete(self.path)
        else:
            self.empty({})
            self.files.delete(f"{self.path}/{REPLACING}")
            self.files.delete_empty_folders(self.path)

    def empty(self, coming: dict[str, Any]) -> None:
        """Remove its files, and leave a marker that claims them and those of the manifest that is `coming`."""
        own = self.own_files()
        claimed = [*map(self.name_of, own), *coming.get("files", ())]
        self.files.write(
            f"{self.path}/{REPLACING}", json.dumps({"kind": coming.get("kind"), "files": claimed}).encode()
        )
        for file in own:
            self.files.delete(file.path)


def stored_exports(warehouse: Warehouse) -> Iterator[StoredExport]:
    """Yield the exports at `exports/NAME` and `exports/KIND/NAME` in the warehouse, in the order of their names."""
    files, root = warehouse.files, warehouse.path(EXPORTS_FOLDER)

    def exports_in(folder: str, kind_folder: str | None) -> Iterator[StoredExport]:
        for entry in (entry for entry in files.children(folder) if entry.is_folder):
            export = StoredExport(files, entry.path, kind_folder)
            if export.is_unfinished or export.manifest is not None:
                yield export
            elif kind_folder is None:
                yield from exports_in(entry.path, entry.name)

    yield from exports_in(root, None) if files.exists(root) else ()
