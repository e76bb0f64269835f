"""Finds the Java runtime and Delta's JARs, and downloads the JARs on first use."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from pyspark.find_spark_home import _find_spark_home

from jobs.core.progress import log
from sidmill.errors import InputError

HERE = Path(__file__).parent
# Where `make` puts a runtime on a machine that has none.
OWN_JAVA_PREFIX = Path(sys.prefix) / "java"


def use_java() -> str:
    """The `java` command that Spark will start, after pointing it at the environment's own, if there is one."""
    if (own := OWN_JAVA_PREFIX / "lib" / "jvm").is_dir():
        os.environ["JAVA_HOME"] = str(own)
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home) / "bin" if home else None)
    if java is None:
        raise InputError("Spark needs Java 17 or later. Install it and set JAVA_HOME, or run `make setup`.")
    return java


def delta_jars(ivy_settings: str | None = None) -> list[Path]:
    """The JARs that match the installed delta-spark, from the user's cache folder."""
    delta_version = version("delta-spark")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sidmill"
    folder = cache / f"delta-{delta_version}"
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "download.lock"):
            if not folder.is_dir():
                _download(delta_version, folder, ivy_settings or str(HERE / "ivy-settings.xml"))
    return sorted(folder.glob("*.jar"))


def _download(delta_version: str, folder: Path, ivy_settings: str) -> None:
    log.info("Downloading the JARs of Delta %s, once", delta_version)
    ivy = next((Path(_find_spark_home()) / "jars").glob("ivy-*.jar"))
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        command = [
            *(use_java(), f"-Ddelta.version={delta_version}", "-jar", str(ivy), "-error"),
            *("-settings", ivy_settings, "-ivy", str(HERE / "ivy.xml"), "-cache", f"{scratch}/cache"),
            *("-retrieve", f"{scratch}/jars/[artifact]-[revision].[ext]"),
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise OSError(
                "Could not download Delta's JARs from Maven Central. To use a mirror, name an Ivy settings "
                f"file with --set spark.jars.ivySettings=FILE.\n{(result.stdout + result.stderr)[-1000:]}"
            )
        Path(scratch, "jars").rename(folder)
