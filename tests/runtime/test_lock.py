import errno
import subprocess
import sys

import pytest

from monai_cylindrical import InputError
from monai_cylindrical.runtime.lock import locked
from monai_cylindrical.runtime.ranks import Ranks

HOLDER = """
import pathlib, sys
from monai_cylindrical.runtime.lock import locked
from monai_cylindrical.runtime.ranks import Ranks

with locked(pathlib.Path(sys.argv[1]), Ranks()):
    print("held", flush=True)
    input()
"""


def test_a_folder_is_refused_while_another_process_holds_it_and_is_free_once_that_is_killed(tmp_path, pytestconfig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], cwd=pytestconfig.rootpath, **pipes) as holder:
        assert holder.stdout.readline().strip() == b"held"
        with pytest.raises(InputError, match="another run is writing"), locked(tmp_path, Ranks()):
            pass
        holder.kill()
    for _ in range(2):
        with locked(tmp_path, Ranks()):
            pass


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_gets_a_note_even_where_a_lock_file_is_left(tmp_path, monkeypatch, caplog, code):
    def flock(*_):
        raise OSError(code, "not here")

    with locked(tmp_path):
        pass
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    for _ in range(2):
        with locked(tmp_path):
            pass
    assert caplog.text.count("has no locks") == 2
