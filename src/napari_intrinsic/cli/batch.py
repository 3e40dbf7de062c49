"""Take every file of a run through a task. One file's failure leaves the others alone."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import typer

from napari_intrinsic.cli import console
from napari_intrinsic.cli.cluster import connected
from napari_intrinsic.cli.naming import Inputs, find_inputs
from napari_intrinsic.cli.options import Batch
from napari_intrinsic.cli.task import OVERVIEW, Task
from napari_intrinsic.errors import USER_ERRORS, ClusterError, InputError
from napari_intrinsic.files import ImageFile, open_images
from napari_intrinsic.files.results import Results, digest
from napari_intrinsic.noise.profile import listed
from napari_intrinsic.parallel import ThreadPool, planes_at_once
from napari_intrinsic.progress import job, share_of

_FEW_PLANES = 16  # A file with more keeps all workers busy by itself.


@dataclass
class _File:
    """One input on its way through the run."""

    path: Path
    opened: ExitStack = field(default_factory=ExitStack)
    images: list[tuple[ImageFile, dict[str, Path]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sigmas: list[float] = field(default_factory=list)
    planes: int = 0
    failure: str | None = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Make an error this file's failure, instead of the end of the run."""
        try:
            yield
        except (ClusterError, CancelledError):
            raise
        except Exception as error:
            if not isinstance(error, USER_ERRORS):
                console.show_traceback(error)
            cause = console.explain(error)
            named = cause.startswith(f"Cannot read {self.path}")
            self.failure = cause if named else f"{self.path}: {cause}"

    def summary(self) -> str:
        if self.failure or not self.planes:
            return "failed" if self.failure else "skipped"
        done = f"{self.planes} planes done" if self.planes > 1 else "done"
        if not self.sigmas:
            return done
        extremes = dict.fromkeys(f"{extreme(self.sigmas):.4g}" for extreme in (min, max))
        return f"{done}, noise sigma {' to '.join(extremes)}"


class _Run:
    def __init__(self, task: Task, batch: Batch, inputs: Inputs) -> None:
        self._task, self._batch, self._stems = task, batch, inputs.stems
        self._read = inputs.protected | {path.resolve() for path in task.files.values()}
        self._claimed: set[Path] = set()
        self._parts: dict[Path, Path] = {}
        self.failures: list[str] = []

    def go(self, pool: ThreadPool) -> None:
        """Open the files in order, and work on as many at once as keep the workers busy."""
        started: deque[tuple[int, _File, int, Callable[[], None]]] = deque()
        for number, path in enumerate(self._stems):
            file = _File(path)
            with file.guarded():
                self._open(file)
            at_once = self._at_once(file)
            while started and len(started) >= min(at_once, started[0][2]):
                self._finish(*started.popleft())
            started.append((number, file, at_once, pool.start(partial(self._work, file), at_once)))
            if at_once == 1:
                self._finish(*started.popleft())
        while started:
            self._finish(*started.popleft())

    def _at_once(self, file: _File) -> int:
        planes = sum(math.prod(image.stack_shape) for image, _ in file.images)
        pixels = max((math.prod(image.plane_shape) for image, _ in file.images), default=0)
        at_once = planes_at_once(len(self._stems), pixels)
        return at_once if planes <= max(_FEW_PLANES, at_once) else 1

    def _open(self, file: _File) -> None:
        """Pair each image of a file with the names of its outputs."""
        images, stem = file.opened.enter_context(open_images(file.path)), self._stems[file.path]
        if len(images) > 1:
            file.notes.append(f"It has {len(images)} series, each with outputs of its own.")
        for number, image in enumerate(images, 1):
            owners = {self._parts.setdefault(part.resolve(), file.path) for part in image.parts}
            if others := owners - {file.path}:
                file.notes.append(f"It is part of the set that starts with {min(others)}.")
                continue
            file.notes += image.notes
            own_stem = Path(f"{stem}_series{number}") if len(images) > 1 else stem
            paths = _output_paths(self._task.layers.values(), self._batch, own_stem)
            if clash := self._claimed.intersection(paths.values()):
                raise InputError(f"{min(clash)} is the result of another file. Rename one of them.")
            self._claimed.update(paths.values())
            file.images.append((with_axes(image, self._batch.axes), paths))

    def _work(self, file: _File) -> None:
        with file.guarded(), file.opened:
            if file.failure or not file.images:
                return
            parts = sorted({part for image, _ in file.images for part in image.parts})
            record = self._task.record(file.path.name, source=digest(parts or [file.path]))
            for number, (image, paths) in enumerate(file.images):
                results = Results(paths, record, self._batch.existing, self._read, file.path)
                with share_of(number, len(file.images)):
                    report = self._task.write(image, results)
                if report is not None:
                    file.planes += math.prod(image.stack_shape)
                    file.notes.append(report.note)
                    file.sigmas += [one.sigma for one in listed(report.noise_profile) if one.sigma]

    def _finish(self, number: int, file: _File, _: int, wait: Callable[[], None]) -> None:
        count = len(self._stems)
        with share_of(number, count):
            wait()
        self.failures += [file.failure] if file.failure else []
        # A lone file's failure is said once, by the summary.
        if count > 1 or not file.failure:
            line = f"[{number + 1}/{count}] {file.path}: {file.summary()}."
            console.say(" ".join([line, *filter(None, dict.fromkeys(file.notes))]))

    def name_failures(self) -> None:
        several = len(self._stems) > 1
        if self.failures and several:
            console.complain(f"{len(self.failures)} of {len(self._stems)} files failed:")
        for failure in self.failures:
            console.complain(f"  {failure}" if several else f"Error: {failure}")


def with_axes(image: ImageFile, axes: str | None) -> ImageFile:
    """Give an image's stack axes the letters that ``--axes`` has for them."""
    if axes is None:
        return image
    own, letters = image.geometry.stack_axes, axes.upper().removesuffix("S").removesuffix("YX")
    if len(letters) != len(own) or not set(letters) <= set("TZCPQ"):
        raise InputError(
            f"--axes {axes} must have one of T, Z, C, P or Q for each axis before YX, but the "
            f"image has the axes {image.axes} and the shape {image.data.shape}."
        )
    return replace(image, geometry=image.geometry.with_axes(letters + image.axes[len(own) :]))


def _output_paths(layers: Collection[str], batch: Batch, stem: Path) -> dict[str, Path]:
    extensions = dict.fromkeys(layers, str(batch.format)) | ({OVERVIEW: "png"} if batch.png else {})
    return {name: batch.output / f"{stem}_{name}.{end}" for name, end in extensions.items()}


def inputs_of(batch: Batch, layers: Collection[str]) -> Inputs:
    """Find the images of a run, and say what is left out."""
    endings = [f"_{name}.{kind}" for name in layers for kind in ("tif", "zarr")]
    inputs = find_inputs(batch.inputs, batch.output, [*endings, f"_{OVERVIEW}.png"])
    if inputs.ignored:
        kinds = ", ".join(sorted({path.suffix or path.name for path in inputs.ignored})[:8])
        console.say(f"Ignoring {console.counted(len(inputs.ignored), 'other file')}: {kinds}")
    if inputs.results:
        count = console.counted(len(inputs.results), "earlier result")
        console.say(f"Passing over {count}, such as {min(inputs.results)}")
    return inputs


@contextmanager
def running(batch: Batch) -> Iterator[ThreadPool]:
    """Show a progress bar, and compute where the options say."""
    with (
        ThreadPool() as pool,  # Left last, so that no thread still waits for a cluster.
        console.progress_bar() as progress,
        job(workers=batch.workers, progress=progress),
        connected(batch.scheduler) if batch.scheduler else nullcontext(),
    ):
        yield pool


def run_batch(task: Task, batch: Batch, inputs: Inputs | None = None) -> None:
    """Process every input, then name each failure and exit with status 1 if there was one."""
    run = _Run(task, batch, inputs or inputs_of(batch, task.layers.values()))
    was_there = batch.output.exists()
    try:
        with running(batch) as pool:
            run.go(pool)
    except KeyboardInterrupt:
        console.complain("Stopped. Add --skip-existing to go on from here.")
        raise typer.Exit(130) from None
    finally:
        run.name_failures()
        if not was_there:
            with suppress(OSError):  # It goes only if nothing came of the run.
                batch.output.rmdir()
    if run.failures:
        raise typer.Exit(1)
    console.say(f"The results are in {batch.output}")
