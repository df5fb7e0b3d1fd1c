"""The package works when it is installed away from the checkout. Nothing is downloaded."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support import as_table, blobs

ROOT = Path(__file__).parents[1]
X, TRUTH, Y = blobs(90, gap=9)
OFFLINE = [
    "--quiet",
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--no-cache-dir",
    "--disable-pip-version-check",
]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PY", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def scripts(request, tmp_path_factory):
    """The scripts folder of a new environment, which borrows the dependencies of this one but not its sslspark."""
    home = tmp_path_factory.mktemp(request.param)
    shutil.copytree(ROOT / "sslspark", home / "source/sslspark", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, home / "source")
    venv.create(home / "env", symlinks=True)
    paths = sysconfig.get_paths(vars={"base": home / "env"})
    Path(paths["purelib"], "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    python = Path(paths["scripts"], "python")
    if request.param == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "./source", cwd=home)
        (package,) = home.glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        for step in (["init"], ["add", "."], ["commit", "-m", "A copy"]):
            run(*git, *step, cwd=home / "source")
        package = f"git+{(home / 'source').as_uri()}"
    run(python, "-m", "pip", "install", *OFFLINE, "--no-compile", "--ignore-installed", package, cwd=home)
    shutil.rmtree(home / "source")
    assert run(python, "-c", "import sslspark; print(sslspark.__file__)", cwd=home).startswith(str(home / "env"))
    return python.parent


@pytest.mark.parametrize(
    ("scripts", "engine"),
    [("git", "local"), ("wheel", "local"), pytest.param("wheel", "spark", marks=pytest.mark.spark)],
    indirect=["scripts"],
    scope="module",
)
@pytest.mark.long
def test_an_installed_copy_runs_the_main_job(scripts, engine, tmp_path):
    pq.write_table(as_table(X, Y), tmp_path / "in.parquet")
    flags = f"in.parquet --output out.parquet --save-model model --engine {engine}"
    assert f"on the {engine} engine" in run(scripts / "sslspark", "label", *flags.split(), cwd=tmp_path)
    assert pq.read_table(tmp_path / "out.parquet")["prediction"].to_pylist() == TRUTH.tolist()
