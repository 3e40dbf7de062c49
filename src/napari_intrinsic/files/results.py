"""The files that the command makes from one input: written as a set, and over nothing else."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_intrinsic.errors import ExistingFileError
from napari_intrinsic.files.atomic import commit, hidden, locked, require_no_additions
from napari_intrinsic.files.records import Record, read_record
from napari_intrinsic.progress import allow_cancel

_BYTES_AT_ONCE = 2**18


Existing = Literal["refuse", "overwrite", "skip"]
"""What to do about an earlier result."""


def digest(paths: Iterable[Path]) -> str:
    """Return a SHA-256 of the contents of some files or stores, which no copy or rename changes."""
    total = hashlib.sha256()
    for path in paths:
        for part in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            total.update(os.fsencode(part.relative_to(path).as_posix()))
            with part.open("rb") as file:
                while block := file.read(_BYTES_AT_ONCE):
                    allow_cancel()
                    total.update(block)
    return total.hexdigest()


@dataclass(frozen=True)
class Results:
    """The files of one result.

    Attributes
    ----------
    paths : mapping of str to Path
    record : dict
        From `provenance`, with the `digest` of each file that goes in under ``"inputs"``.
    existing : {"refuse", "overwrite", "skip"}
    inputs : collection of Path
        The resolved paths of all that the run reads. None of them is ever replaced.
    source : Path, optional
        The image's file.
    """

    paths: Mapping[str, Path]
    record: Record
    existing: Existing
    inputs: Collection[Path] = ()
    source: Path | None = None

    @contextmanager
    def staged(self) -> Iterator[dict[str, Path]]:
        """Yield a hidden path for each file, or none if the result is there already.

        All are to be written. If that goes well, those that are wanted get their real names.
        """
        with locked(self.paths.values()):
            if not self._wanted():
                yield {}
                return
            yield {name: hidden(path) for name, path in self.paths.items()}
            commit(self._wanted())  # Asked again, for a long run gives time to add files.

    def _wanted(self) -> list[Path]:
        """Return the files to write, or say which one is in the way."""
        found = {path: read_record(path) for path in self.paths.values() if os.path.lexists(path)}
        kept = [path for path, record in found.items() if self._keeps(path, record)]
        missing = [path for path in self.paths.values() if path not in kept]
        if missing and any("inputs" not in (found[path] or {}) for path in kept):
            # Layers of the first release are not completed, since they might not recompose.
            missing += [path for path in kept if path.resolve() not in self.inputs]
        for path in missing:
            require_no_additions(path)
        return missing

    def _keeps(self, path: Path, found: Record | None) -> bool:
        is_input = path.resolve() in self.inputs
        other = "origin" if found is None else self._difference(path, found)
        if is_input and (other or self.existing == "refuse"):
            problem = "is an input of this run, so it is not replaced. Write to another folder"
        elif found is None:
            problem = (
                "already exists, and is no result of napari-intrinsic, so it is not replaced. "
                "Move it, or write to another folder"
            )
        elif self.existing == "refuse":
            problem = (
                "already exists. Pass --overwrite to replace it, or --skip-existing to keep it"
            )
        elif self.existing == "skip" and other:
            problem = (
                f"was made with another {other}, so it cannot be skipped. Pass --overwrite to "
                "replace it, or write to another folder"
            )
        else:
            return is_input or self.existing == "skip"
        raise ExistingFileError(f"{path} {problem}.")

    def _difference(self, path: Path, found: Record) -> str | None:
        """Name what an earlier result was made with that this run is not."""
        own, settings = self.record, found.get("settings", {})
        if "inputs" in found:
            files = own["inputs"].keys() | found["inputs"].keys()
            pairs = {n: (found["inputs"].get(n), own["inputs"].get(n)) for n in sorted(files)}
        else:  # The first release recorded only the source's name.
            older = self.source is not None and self.source.stat().st_mtime <= path.stat().st_mtime
            pairs = {"source": (found.get("source"), older and own["source"])}
        pairs = {"task": (found.get("task"), own["task"]), **pairs}
        pairs["model"] = found.get("model_hash"), own["model_hash"]
        for name, value in own["settings"].items():
            unset = value if value == "auto" else None  # For an option that came later.
            pairs.setdefault(name, (settings.get(name, unset), value))
        return next((name for name, (old, new) in pairs.items() if old != new), None)
