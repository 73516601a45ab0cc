"""Tests find the package through PYTHONPATH, and the command in the same build folder."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("operator_table", "operator_checks")


@pytest.fixture(scope="session")
def command():
    """The path of the `lamina` command."""
    import lamina

    built = Path(lamina._core.__file__).parents[2] / "lamina"
    return built if built.is_file() else shutil.which("lamina")


@pytest.fixture(scope="session")
def cli(command):
    """Runs the command, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0):
        done = subprocess.run([command, *map(str, arguments)], capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    return run
