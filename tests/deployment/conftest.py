import shutil
import subprocess

import pytest

from jobs.core.java import use_java
from sidmill.simulator import simulate
from tests.services import BIN, ROOT, environment_with
from tests.support import day


@pytest.fixture(autouse=True, scope="session")
def _java_for_spark_submit():
    use_java()


@pytest.fixture
def market(tmp_path):
    """A folder with catalog.csv, queries.csv, ads.csv, events.csv and users.csv, up to day 5."""
    (tmp_path / "in").mkdir()
    for name, content in simulate(12, ads=4, searches=40, days=4, now=day(5)).to_files().items():
        (tmp_path / "in" / name).write_bytes(content)
    return tmp_path / "in"


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """The working tree as a repository of its own, so that building it leaves nothing in ours."""
    copy = tmp_path_factory.mktemp("sources")
    listed = subprocess.run(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, capture_output=True, text=True)
    for name in filter(lambda name: (ROOT / name).exists(), listed.stdout.splitlines()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm sources"):
        subprocess.run(["git", *command.split()], cwd=copy, check=True)
    return copy


@pytest.fixture(scope="session")
def wheel(sources, tmp_path_factory):
    built = tmp_path_factory.mktemp("dist")
    subprocess.run([BIN / "uv", "build", "--quiet", "--wheel", "--out-dir", built, sources], check=True)
    return next(built.glob("*.whl"))


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """The `bin` of an environment that has the wheel, with Spark."""
    folder = tmp_path_factory.mktemp("installed")
    yield environment_with(folder, "--constraints", ROOT / "constraints.txt", f"sidmill[spark] @ {wheel.as_uri()}")
    shutil.rmtree(folder)
