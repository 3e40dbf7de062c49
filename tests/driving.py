"""Run a function of a plane and its valid pixels through the driver, with outputs by position."""

from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Stack


def drive(function, image, outputs, **options):
    def on_piece(piece):
        companions = piece.blocks.keys() - {"image", "dark", "mask"}
        values = function(*piece.pixels(), **{name: piece.grey(name) for name in companions})
        return dict(zip(names, values, strict=True))

    names = [f"output{place}" for place in range(len(outputs))]
    driver = Driver(Stack.of(image, **options), dict(zip(names, outputs, strict=True)))
    results = driver.map(on_piece)
    return tuple(results[name] for name in names)
