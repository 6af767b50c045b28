import sys

import pytest

from pgmgnn.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives what it printed. It may not use pgmpy."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with monkeypatch.context() as patch:
            # By the import contract, these are the command line's only ways to pgmpy.
            for converter in ("from_pgmpy", "to_pgmpy"):
                patch.setitem(sys.modules, f"pgmgnn.convert.{converter}", None)
            with pytest.raises(SystemExit) as exit_info:
                main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert (exit_info.value.code or 0) == status, printed.err
        if status:
            assert printed.err.startswith("error: ")
            assert printed.err.count("\n") == 1
        return printed.err if status else printed.out

    return run
