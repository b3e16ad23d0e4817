import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def command(run_forked, tmp_path_factory):
    """Runs a script in a forked process, after the code `first`, or else in a `new` interpreter."""

    def run(line, *more, cwd, new=False, first=""):
        script, *arguments = shlex.split(line)
        words = [str(ROOT / script), *arguments, *more]
        if new:
            return subprocess.run([sys.executable, *words], cwd=cwd, capture_output=True, text=True)
        folder = tmp_path_factory.mktemp("printed")
        files, code = (folder / "stdout", folder / "stderr"), ""
        for number, file in enumerate(files, 1):
            code += f"with open({str(file)!r}, 'w') as file: os.dup2(file.fileno(), {number})\n"
        code += f"{first}\nsys.argv = {words}\nrunpy.run_path(sys.argv[0], run_name='__main__')"
        status = run_forked(code, cwd)
        return subprocess.CompletedProcess(words, status, *(file.read_text() for file in files))

    return run
