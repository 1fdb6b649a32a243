import importlib
import pickle
import sys


def test_an_export_is_imported_on_first_use_and_outranks_its_subpackage(tmp_path, monkeypatch):
    (tmp_path / "shelf").mkdir()
    (tmp_path / "shelf/score.py").write_text("score = 7")
    (tmp_path / "shelf/__init__.py").write_text(
        "from autojudge.plumbing.exports import export_lazily\nexport_lazily(__name__, {'.score': ['score']})"
    )
    monkeypatch.syspath_prepend(tmp_path)
    shelf = importlib.import_module("shelf")
    assert "score" in dir(shelf)
    assert "shelf.score" not in sys.modules
    importlib.import_module("shelf.score")
    assert shelf.score == 7
    assert not hasattr(shelf, "other")
    assert pickle.loads(pickle.dumps(shelf)) is shelf
