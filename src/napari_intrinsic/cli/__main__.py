"""``python -m napari_intrinsic.cli``, for when the command is not on the PATH."""

from napari_intrinsic.cli import main

if __name__ == "__main__":
    main()
