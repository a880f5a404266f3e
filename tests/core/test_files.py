import os
import stat

import pytest

from hairstyle.core.files import PRIVATE_MODE, write_atomically


@pytest.fixture(autouse=True)
def umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
def test_a_replaced_file_keeps_its_mode_and_is_private_while_written(tmp_path, mode):
    (path := tmp_path / "a").write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with write_atomically(path) as temporary_path:
        assert get_mode(temporary_path) == 0o600
        temporary_path.write_text("new")
    assert (get_mode(path), path.read_text()) == (mode, "new") and path.stat().st_mtime > 0


@pytest.mark.parametrize("arguments, expected", [((), 0o644), ((PRIVATE_MODE,), 0o600)])
def test_a_new_file_has_its_final_mode_from_creation(tmp_path, arguments, expected):
    with write_atomically(path := tmp_path / "new/a", *arguments) as temporary_path:
        assert get_mode(temporary_path) == expected
        temporary_path.write_text("new")
    assert get_mode(path) == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to an arbitrary group")
@pytest.mark.parametrize("may_chown, expected", [(True, (12345, 0o640)), (False, (os.getegid(), 0o600))])
def test_group_access_never_passes_to_another_group(tmp_path, monkeypatch, may_chown, expected):
    def deny(*arguments):
        raise PermissionError

    (path := tmp_path / "a").touch(0o640)
    os.chown(path, -1, 12345)
    if not may_chown:
        monkeypatch.setattr(os, "chown", deny)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.stat().st_gid, get_mode(path)) == expected
