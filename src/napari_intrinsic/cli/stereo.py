"""``napari-intrinsic stereo``."""

import enum
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import napari_intrinsic as ni
from napari_intrinsic.cli import console, options
from napari_intrinsic.errors import InputError

if TYPE_CHECKING:
    from napari_intrinsic.files import Geometry
    from napari_intrinsic.stereo.folders import Shoot

Method = enum.StrEnum("Method", {"robust": "robust", "least_squares": "least-squares"})

_UNKNOWN = "unknown"
_MAPS = ("normals", "albedo", "height", "residual")
_ENDINGS = (*(f"{name}.tif" for name in _MAPS), "normals.png", "mesh.ply", "lights.lp")


def _gamma(text: str) -> Any:
    return "srgb" if text.lower() == "srgb" else options.amount(text)


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


def stereo(
    folder: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", help="A photograph for each light, or a file with all."),
    ],
    output: options.OutputFolder,
    lights: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|unknown",
            help="An .lp file, or three columns. [default: the folder's .lp file, else unknown]",
        ),
    ] = None,
    sphere: Annotated[
        Path | None, _file("The mask of a mirror sphere that shows the lights.")
    ] = None,
    sphere_images: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="The sphere's photographs, if it was taken by itself."),
    ] = None,
    mask: options.Mask = None,
    gamma: Annotated[
        str | None,
        typer.Option(
            parser=_gamma,
            metavar="NUMBER|srgb",
            help="The tone curve. [default: srgb for JPEG, else 1]",
        ),
    ] = None,
    dark: options.Dark = "0",
    method: Annotated[
        Method, typer.Option(help="Robust allows for shadows and gloss.")
    ] = Method.robust,
    equal_lamps: Annotated[
        bool,
        typer.Option("--equal-lamps", help="Assume that the unknown lamps are equally strong."),
    ] = False,
    equal_albedo: Annotated[Path | None, _file("A mask of points that have one albedo.")] = None,
    flip: Annotated[
        bool, typer.Option("--flip", help="With unknown lights, take the concave surface.")
    ] = False,
    depth_edges: Annotated[Path | None, _file("A mask of lines where the height may jump.")] = None,
    pixel_size: Annotated[
        float | None,
        typer.Option(
            parser=options.amount,
            metavar="NUMBER",
            help="Gives the height its unit. [default: that of a TIFF or OME-Zarr, else 1]",
        ),
    ] = None,
    png: options.Png = False,
    overwrite: options.Overwrite = False,
    skip_existing: options.SkipExisting = False,
    workers: options.Workers = None,
) -> None:
    """Find normals, albedo and height from several lights.

    Writes float32 NAME_normals.tif, _albedo.tif, _height.tif and _residual.tif, the 16-bit normal
    map NAME_normals.png, NAME_mesh.ply and NAME_lights.lp.
    """
    if sphere_images is not None and sphere is None:
        raise typer.BadParameter("--sphere-images needs --sphere, the mask of the sphere.")
    stem = folder.resolve().name if folder.is_dir() else folder.stem
    paths = {end: output / f"{stem}_{end}" for end in _ENDINGS + ("overview.png",) * png}
    batch = options.Batch([folder], output, overwrite=overwrite, skip_existing=skip_existing)

    from napari_intrinsic.cli.frames import Frames
    from napari_intrinsic.files.results import Results, digest
    from napari_intrinsic.provenance import provenance
    from napari_intrinsic.stereo.folders import open_shoot, usual_gamma
    from napari_intrinsic.stereo.light_files import read_light_file

    if lights is None and sphere is None:
        lights = _own_light_file(folder, paths["lights.lp"])
    light_file = None if lights in (None, _UNKNOWN) else lights
    names = read_light_file(light_file).names if light_file else ()
    masks = {"mask": mask, "sphere": sphere}
    masks |= {"equal_albedo": equal_albedo, "depth_edges": depth_edges}
    shoot = open_shoot(folder, names, [dark, *masks.values()])
    if mask is None and shoot.mask is not None:
        masks["mask"] = shoot.mask
        console.say(f"The mask is {shoot.mask}")
    geometry = _geometry(shoot, pixel_size)
    settings: dict[str, Any] = {
        "lights": light_file,
        "gamma": usual_gamma(shoot.paths) if gamma is None else gamma,
        "method": method.value,
        "equal_lamps": equal_lamps,
        "flip": flip,
        "spacing": tuple(geometry.spacing.get(axis, (1,))[0] for axis in "YX"),
    }
    chrome = open_shoot(sphere_images, others=[sphere]).paths if sphere_images else []
    with Frames() as frames:
        given = {name: frames.mask(path, name) for name, path in masks.items()}
        given["dark"] = frames.dark(dark)
        arguments = settings | {n: a[...] if hasattr(a, "shape") else a for n, a in given.items()}
    read = {name: [path] for name, path in frames.paths.items()} | {"source": shoot.paths}
    read |= {"lights": [Path(light_file)] if light_file else [], "sphere_images": chrome}
    record = provenance(
        "photometric_stereo",
        settings | masks | {"dark": dark, "sphere_images": sphere_images},
        source=stem,
        inputs={name: digest(files) for name, files in read.items() if files},
    )
    inputs = {path.resolve() for files in read.values() for path in files}
    results = Results(paths, record, batch.existing, inputs, shoot.paths[0])
    with results.staged() as hidden, console.progress_bar() as progress:
        if not hidden:
            console.say(f"The results for {folder} are already in {output}")
            return
        if chrome and light_file is None:
            arguments["lights"] = ni.lights_from_sphere(chrome, arguments.pop("sphere"))
        surface = ni.photometric_stereo(
            shoot.paths, scratch=output, workers=workers, progress=progress, **arguments
        )
        _write(surface, shoot, geometry, hidden, record | {"assumption": surface.assumption})
    console.say(f"{surface.describe()} The results are in {output}")


def _own_light_file(folder: Path, result: Path) -> str | None:
    found = [
        path
        for path in (sorted(folder.iterdir()) if folder.is_dir() else ())
        if path.suffix.lower() == ".lp" and path.name != result.name and path.name[0] != "."
    ]
    if len(found) > 1:
        raise InputError(f"{folder} has {len(found)} .lp files. Choose one with --lights.")
    if found:
        console.say(f"The lights are those of {found[0]}")
    return str(found[0]) if found else None


def _geometry(shoot: "Shoot", pixel_size: float | None) -> "Geometry":
    from napari_intrinsic.files import Geometry, Step

    if pixel_size is not None:
        return Geometry(shoot.geometry.axes, dict.fromkeys("YX", Step(pixel_size)))
    # A camera's dots per inch are about printing, and say nothing of the surface.
    printed = any(step.unit == "in" for step in shoot.geometry.spacing.values())
    return replace(shoot.geometry, spacing={}) if printed else shoot.geometry


def _write(
    surface: "ni.StereoResult",
    shoot: "Shoot",
    geometry: "Geometry",
    hidden: dict[str, Path],
    record: dict[str, Any],
) -> None:
    import numpy as np

    from napari_intrinsic.files.overview import overview
    from napari_intrinsic.files.writing import copy_into, open_writer
    from napari_intrinsic.stereo.export import encode_mesh, encode_normal_map
    from napari_intrinsic.stereo.light_files import encode_lights

    maps = {name: getattr(surface, name) for name in _MAPS}
    for name, data in maps.items():
        own, path = geometry.with_colour(data.ndim == 3), hidden[f"{name}.tif"]
        full = record | {"layer": name, "lights": np.asarray(surface.lights).tolist()}
        copy_into(open_writer(path, path, data.shape, own, full), data, own)
    normal_map = encode_normal_map(surface.normals, record | {"layer": "normals"})
    hidden["normals.png"].write_bytes(normal_map)
    hidden["mesh.ply"].write_bytes(encode_mesh(surface, record))
    names = [path.name for path in shoot.paths] if len(shoot.paths) > 1 else None
    hidden["lights.lp"].write_bytes(encode_lights(surface.lights, names))
    if "overview.png" in hidden:
        hidden["overview.png"].write_bytes(overview(maps, record))
