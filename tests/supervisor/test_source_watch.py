import py_compile
from pathlib import Path

from tests.support.internals import SourceWatch
from tests.support.waiting import wait_for


def test_only_the_projects_own_source_counts(tmp_path):
    root = tmp_path / ".hidden" / "project"
    ignored = [".venv/a.py", "env/lib/site-packages/a.py", "shop/notes.txt", "shop/pyproject.toml"]
    watched = ["pyproject.toml", "shop/workers.py"]
    for name in ignored + watched:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x = 1")
    bytecode = Path(py_compile.compile(root / "shop/workers.py"))
    watch = SourceWatch(root)

    for name in ignored + watched:
        (root / name).write_text("x = 2")
    seen = set()
    wait_for(lambda: seen.update(watch.changes()) or watched[-1] in seen)

    assert seen == set(watched)
    assert not bytecode.exists()
