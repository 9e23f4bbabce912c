"""These tests run an installed graphshuffle, from a folder outside the checkout. The scripts in .ci/ install it."""

import pytest

from tests.support.running import command, from_environment


@pytest.fixture
def installed(tmp_path):
    """Runs one of the environment's programs, expects an exit status of it, and returns the finished process."""
    programs = from_environment("GRAPHSHUFFLE_INSTALLED", "an environment with graphshuffle installed") / "bin"

    def run(name, *arguments, status=0):
        ran = command(*arguments, program=[programs.absolute() / name], cwd=tmp_path, env={"PYTHONPATH": ""})
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran

    return run
