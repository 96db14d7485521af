"""The examples of a Markdown page, laid out as a project.

A block whose first line is a comment that names a file, such as `# shop/events.py`, is saved as that
file (a later block of the same name is appended). The other `python` blocks, joined in order, are the
module `example`. `pycon` blocks are doctests that see that module's names. A `py` block is a
fragment, and is not run.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def lay_out(page, project):
    """Returns the names of the files that it wrote."""
    files = {}
    for language in ("python", "toml"):
        for block in blocks(page, language):
            named = re.match(r"# ([\w/]+\.(?:py|toml))\n", block)
            if named or language == "python":
                files.setdefault(named[1] if named else "example.py", []).append(block)
    if sessions := blocks(page, "pycon"):
        files["example.txt"] = [">>> from example import *\n" if "example.py" in files else "", *sessions]
    for name, parts in files.items():
        project.write("\n".join(parts), name)
    if "app.py" not in files:
        del project.env["EVENTSTORE_APP"]
    return list(files)
