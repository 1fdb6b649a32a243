"""Set up .venv with the pinned dependencies, if that is not done yet, and run a command in it.

python bootstrap.py autojudge run quickstart
python bootstrap.py pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"


def set_up() -> None:
    inputs = [ROOT / "pyproject.toml", ROOT / "constraints.txt"]
    wanted = hashlib.sha256(b"".join([bytes(ROOT), *(file.read_bytes() for file in inputs)])).hexdigest()
    stamp = VENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print("Installing into .venv. This takes a minute or two, once.", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pins = ["--quiet", "--constraint", "constraints.txt"]
    project = ["--editable", ".[local,langfuse,cluster]", "--group", "dev"]
    subprocess.run(
        [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", *pins, "uv"], cwd=ROOT, check=True
    )
    subprocess.run(
        [PYTHON, "-m", "uv", "pip", "install", "--python", PYTHON, *pins, *project], cwd=ROOT, check=True
    )
    stamp.write_text(wanted)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before anything checks requires-python)
        sys.exit("AutoJudge needs Python 3.11 or later.")
    try:
        set_up()
    except subprocess.CalledProcessError as failed:
        sys.exit(failed.returncode)
    if command := sys.argv[1:]:
        os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        # Many containers set this. uv compiles nothing, so every start would take seconds longer.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        if os.name == "nt":  # There, exec returns to the shell before the command ends.
            sys.exit(subprocess.call(command))
        os.execvp(command[0], command)


if __name__ == "__main__":
    main()
