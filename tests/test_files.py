import pytest

from symcount import SymcountError
from symcount.files import new_file


def test_a_file_appears_only_when_it_is_whole(tmp_path):
    with new_file(tmp_path / "out") as stream:
        stream.write(b"whole")
        assert not (tmp_path / "out").exists()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


def test_an_interruption_keeps_the_old_file_and_leaves_no_other(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), new_file(tmp_path / "out", force=True) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(SymcountError, match="--force"), new_file(tmp_path / "out"):
        (tmp_path / "out").write_bytes(b"theirs")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"theirs"]


@pytest.mark.parametrize("name", ["missing/out", ".", "n" * 300])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(SymcountError), new_file(tmp_path / name, force=True):
        pass
    assert not list(tmp_path.iterdir())
