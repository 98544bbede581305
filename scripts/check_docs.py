"""Run the manual's examples and the notebooks, each page in a scratch folder with the samples.

    python scripts/check_docs.py [PAGE...]

A page's `python` blocks share one namespace, and the `$` lines of its `console` blocks go to the
shell, all in page order. Blocks marked `py` or `sh` need the reader's own files and are not run.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")


def as_script(page):
    lines = ["import subprocess"]
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        commands = COMMAND.findall(text)
        calls = [f"subprocess.run({command!r}, shell=True, check=True)" for command in commands]
        lines += [text] if language == "python" else calls
    return "\n".join(lines)


def problems(page, scratch):
    shutil.copytree(ROOT / "data_samples", scratch / "data_samples")
    if page.suffix == ".ipynb":
        copy = shutil.copytree(page.parent, scratch / page.parent.name) / page.name
        command = ["jupyter", "execute", copy]
    else:
        links = LINK.findall(page.read_text(encoding="utf-8"))
        if broken := [link for link in links if not (page.parent / link).exists()]:
            return f"broken links: {broken}"
        command = [sys.executable, "-c", as_script(page)]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    return done.stderr[-3000:] if done.returncode else None


def main(*names):
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    everything = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    failed = False
    for page in [Path(name).resolve() for name in names] or everything:
        with tempfile.TemporaryDirectory() as scratch:
            found = problems(page, Path(scratch))
        print(f"{page.name}: {found or 'ok'}", flush=True)
        failed |= bool(found)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
