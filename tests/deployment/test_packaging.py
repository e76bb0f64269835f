"""sidmill as users install it, outside the checkout."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.services import ROOT, environment_with, set_options
from tests.support import ENCODER, LANGUAGE_MODEL

pytestmark = pytest.mark.slow
PINNED = ("--constraints", ROOT / "constraints.txt")
SMALL = set_options([f"embed.model={ENCODER}", f"labeler.model={LANGUAGE_MODEL}", "tokenizer.kind=rq-kmeans"])


@pytest.fixture
def project(tmp_path):
    """A user's folder, with packages that have the names of ours."""
    for package in ("conf", "jobs"):
        (tmp_path / "project" / package).mkdir(parents=True)
        (tmp_path / "project" / package / "__init__.py").write_text("raise ImportError('the wrong package')")
    return tmp_path / "project"


def call(bin_folder, folder, *arguments, code=0, **more):
    done = subprocess.run([bin_folder / "sidmill", *arguments], cwd=folder, capture_output=True, text=True, **more)
    assert done.returncode == code, done.stderr[-4000:]
    return done.stdout + done.stderr if code else done.stdout


def run_demo(bin_folder, project):
    page = Path(call(bin_folder, project, "demo", "--products", "20", *SMALL).split()[-1])
    assert page.is_relative_to(project) and "Semantic IDs" in page.read_text()


def test_the_wheel_runs_the_demo_and_trains_with_no_spark(installed, wheel, project, tmp_path):
    run_demo(installed, project)
    call(installed, project, "export", "retriever", "--to", "data", "--warehouse", "demo-warehouse")
    assert Path(call(installed, project, "paths", "dags").strip(), "sidmill.yaml.example").exists()

    trainers = environment_with(tmp_path / "trainers", *PINNED, wheel)
    no_java = {"env": {"PATH": str(trainers), "HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}}
    assert not (trainers / "spark-submit").exists()
    call(
        trainers,
        project,
        "train",
        "retriever",
        "--data",
        "data",
        "--out",
        "model",
        "--set",
        "retriever.steps=5",
        **no_java,
    )
    assert call(trainers, project, "search", "kettle", "--model", "model", **no_java).strip()
    assert "[spark]" in call(trainers, project, "sids", code=2, **no_java)
    shutil.rmtree(trainers.parent)


def test_a_git_url_runs_the_demo(sources, project, tmp_path):
    from_git = environment_with(tmp_path / "from-git", *PINNED, f"sidmill[spark] @ git+{sources.as_uri()}")
    run_demo(from_git, project)
    shutil.rmtree(from_git.parent)
