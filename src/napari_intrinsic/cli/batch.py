"""Stream every plane of every file through a task.

Planes are read, computed and written in order, with a bounded number under way. One file's
failure discards that file's outputs and leaves the others alone.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import typer

from napari_intrinsic.cli import console
from napari_intrinsic.cli.compute import Computer, computer
from napari_intrinsic.cli.naming import find_inputs
from napari_intrinsic.cli.options import Batch
from napari_intrinsic.cli.outputs import Outputs, output_paths
from napari_intrinsic.cli.task import PlaneResult, Prepared, Task
from napari_intrinsic.errors import ExistingFileError, InputError
from napari_intrinsic.files import ImageFile, open_images
from napari_intrinsic.progress import job, report, share_of, span
from napari_intrinsic.stacks import require_memory

_LEAST_BYTES_PER_PIXEL = 24


@dataclass
class _File:
    """One input on its way through the run."""

    path: Path
    share: tuple[float, float]
    outputs: ExitStack = field(default_factory=ExitStack)
    notes: list[str] = field(default_factory=list)
    sigmas: list[float] = field(default_factory=list)
    planes: int = 0
    written: int = 0
    failure: str | None = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Make any error this file's failure, instead of the end of the run."""
        try:
            yield
        except Exception as error:
            cause = console.explain(error)
            named = cause.startswith(f"Cannot read {self.path}")
            self.failure = self.failure or (cause if named else f"{self.path}: {cause}")
            self.discard(error)

    def discard(self, error: BaseException) -> None:
        with suppress(OSError):
            self.outputs.__exit__(type(error), error, None)

    def summary(self) -> str:
        if self.failure or not self.planes:
            return "failed" if self.failure else "skipped"
        done = f"{self.planes} planes done" if self.planes > 1 else "done"
        if not self.sigmas:
            return done
        extremes = dict.fromkeys(f"{extreme(self.sigmas):.4g}" for extreme in (min, max))
        return f"{done}, noise sigma {' to '.join(extremes)}"


@dataclass(frozen=True)
class _Plane:
    """A plane that is being computed."""

    file: _File
    outputs: Outputs
    index: tuple[int, ...]
    pixels: np.ndarray
    result: Callable[[], PlaneResult]


class _Run:
    def __init__(self, task: Task, batch: Batch, computer: Computer, files: list[_File]) -> None:
        self._task, self._batch, self._computer, self._files = task, batch, computer, files
        self._queue: deque[_Plane | _File] = deque()
        self._under_way = self._closed = 0
        self._capacity = 1
        self._claimed: set[Path] = set()
        self._parts: dict[Path, Path] = {}

    def start(self, file: _File, stem: Path) -> None:
        """Set a file's planes going, finishing earlier ones to make room."""
        with file.guarded(), open_images(file.path) as images:
            wanted = self._wanted(file, images, stem)
            file.planes = sum(math.prod(image.stack_shape) for image, _ in wanted)
            for image, outputs in wanted:
                prepared = self._prepare(file, image, outputs)
                planes = file.planes + len(self._files) - 1
                self._capacity = self._computer.capacity(planes, math.prod(image.plane_shape))
                for index in np.ndindex(image.stack_shape):
                    self.finish(leaving=self._capacity - 1)
                    if file.failure:
                        break
                    self._start_plane(file, image, outputs, prepared, index)
        self._queue.append(file)
        self.finish(leaving=self._capacity - 1)

    def _start_plane(
        self,
        file: _File,
        image: ImageFile,
        outputs: Outputs,
        prepared: Prepared,
        index: tuple[int, ...],
    ) -> None:
        pixels, keywords = image.data[index], prepared.arguments(index)
        result = self._computer.start(self._capacity, pixels, image.channel_axis, **keywords)
        self._queue.append(_Plane(file, outputs, index, pixels, result))
        self._under_way += 1

    def finish(self, leaving: int) -> None:
        """Write results, oldest first, until only `leaving` planes are under way."""
        while self._queue and (self._under_way > leaving or isinstance(self._queue[0], _File)):
            item = self._queue.popleft()
            if isinstance(item, _File):
                self._close(item)
                continue
            self._under_way -= 1
            if not item.file.failure:
                self._write(item)

    def _prepare(self, file: _File, image: ImageFile, outputs: Outputs) -> Prepared:
        if self._task.prepare is None or file.failure:
            return Prepared()
        # The first pass takes half of the file's share of the bar.
        start, stop = file.share
        file.share = ((start + stop) / 2, stop)
        with span(start, file.share[0]):
            prepared = self._task.prepare(image)
        file.notes += prepared.notes
        outputs.write_whole(prepared.layers)
        return prepared

    def _write(self, plane: _Plane) -> None:
        file = plane.file
        with file.guarded(), span(*file.share), share_of(file.written, file.planes):
            result = plane.result()
            plane.outputs.write(plane.index, plane.pixels, result)
            report(1.0)
            file.written += 1
            if result.noise_profile is not None:
                file.sigmas.append(result.noise_profile.sigma)

    def _close(self, file: _File) -> None:
        with file.guarded():
            file.outputs.close()
        self._closed += 1
        # A lone file's failure is said once, by the summary.
        if len(self._files) > 1 or not file.failure:
            line = f"[{self._closed}/{len(self._files)}] {file.path}: {file.summary()}."
            console.say(" ".join([line, *dict.fromkeys(file.notes)]))

    def _wanted(
        self, file: _File, images: list[ImageFile], stem: Path
    ) -> list[tuple[ImageFile, Outputs]]:
        """Pair each image that still needs work with its outputs, or refuse the file."""
        if len(images) > 1:
            file.notes.append(f"It has {len(images)} series, each with outputs of its own.")
        wanted = []
        for number, image in enumerate(images, 1):
            owners = {self._parts.setdefault(part.resolve(), file.path) for part in image.parts}
            if others := owners - {file.path}:
                file.notes.append(f"It is part of the set that starts with {min(others)}.")
                continue
            file.notes += image.notes
            own_stem = Path(f"{stem}_series{number}") if len(images) > 1 else stem
            if paths := self._claim(output_paths(self._task, self._batch, own_stem)):
                height, width = image.plane_shape
                needed = height * width * _LEAST_BYTES_PER_PIXEL
                require_memory(needed, f"A plane of {height} × {width} pixels", "Crop it.")
                overwrite = self._batch.overwrite
                wanted.append(
                    (image, Outputs(self._task, file.path, image, paths, file.outputs, overwrite))
                )
        return wanted

    def _claim(self, paths: dict[str, Path]) -> dict[str, Path]:
        """Return the outputs to write, having checked that they replace nothing unasked."""
        if clash := self._claimed.intersection(paths.values()):
            raise InputError(f"{min(clash)} is the result of another file. Rename one of them.")
        self._claimed.update(paths.values())
        existing = [path for path in paths.values() if os.path.lexists(path)]
        if self._batch.skip_existing:
            return {name: path for name, path in paths.items() if path not in existing}
        if existing and not self._batch.overwrite:
            raise ExistingFileError(
                f"{existing[0]} already exists. Pass --overwrite to replace it, "
                "or --skip-existing to keep it."
            )
        return paths


def run_batch(task: Task, batch: Batch) -> None:
    """Process every input, then name each failure and exit with status 1 if there was one."""
    endings = [path.name for path in output_paths(task, batch, Path("x")).values()]
    inputs = find_inputs(batch.inputs, batch.output, [ending[1:] for ending in endings])
    if inputs.ignored:
        kinds = ", ".join(sorted({path.suffix or path.name for path in inputs.ignored})[:8])
        console.say(f"Ignoring {console.counted(len(inputs.ignored), 'other file')}: {kinds}")
    count = len(inputs.stems)
    files = [_File(path, (n / count, (n + 1) / count)) for n, path in enumerate(inputs.stems)]
    try:
        with (
            computer(task.process, batch.scheduler) as where,
            console.progress_bar() as progress,
            job(workers=batch.workers, progress=progress),
        ):
            run = _Run(task, batch, where, files)
            for file in files:
                run.start(file, inputs.stems[file.path])
            run.finish(leaving=0)
    except KeyboardInterrupt as interrupt:
        for file in files:
            file.discard(interrupt)
        _name_failures(files)
        console.complain("Stopped. Add --skip-existing to go on from here.")
        raise typer.Exit(130) from None
    if _name_failures(files):
        raise typer.Exit(1)
    console.say(f"The results are in {batch.output}")


def _name_failures(files: list[_File]) -> bool:
    failures = [file.failure for file in files if file.failure]
    if failures and len(files) > 1:
        console.complain(f"{len(failures)} of {len(files)} files failed:")
    for failure in failures:
        console.complain(f"  {failure}" if len(files) > 1 else f"Error: {failure}")
    return bool(failures)
