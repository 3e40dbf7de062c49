import pytest

from napari_intrinsic.cli import main


@pytest.fixture
def command(capsys):
    """Run the command in this process, and return its status, output and error stream."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
