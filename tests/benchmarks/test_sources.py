import pytest

from autojudge.errors import InputError
from autojudge.plumbing.files import read_parquet_rows
from autojudge_benchmarks.reading.sources import UniqueIds, files_under, unpacked


def test_files_come_in_natural_order_without_clutter_or_loops(tmp_path):
    for name in ("a/10.json", "a/2.JSON", "a/._2.json", "a/x.txt", "__MACOSX/a/3.json", ".git/4.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert [file.name for file in files_under(tmp_path, ".json")] == ["2.JSON", "10.json"]


def test_made_ids_never_collide_with_given_ones():
    assert list(map(UniqueIds(), ["a", "a#2", "a", "a#3", "a"])) == ["a", "a#2", "a#3", "a#3#2", "a#4"]


def test_a_broken_download_is_named(tmp_path):
    (broken := tmp_path / "data.zip").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"data\.zip: not a readable zip"), unpacked(broken):
        pass
    with pytest.raises(InputError, match="not a readable Parquet file"):
        list(read_parquet_rows(broken))
