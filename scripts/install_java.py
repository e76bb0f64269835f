"""Puts conda-forge's OpenJDK into the virtual environment, unless the machine has one that Spark supports."""

import asyncio
import re
import subprocess
import sys

import rattler

from jobs.core.java import OWN_JAVA_PREFIX, use_java
from sidmill.errors import InputError

# Those that Spark 4.1 documents.
SUPPORTED = (17, 21)


def has_supported_java() -> bool:
    try:
        said = subprocess.run([use_java(), "-version"], capture_output=True, text=True, check=False).stderr
    except InputError:
        return False
    found = re.search(r'version "(\d+)', said)
    return found is not None and int(found[1]) in SUPPORTED


async def install_java() -> None:
    packages = await rattler.solve(["conda-forge"], ["openjdk 17.*"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, OWN_JAVA_PREFIX, show_progress=False)


if __name__ == "__main__" and not has_supported_java():
    print(f"No Java 17 or 21 found. Installing OpenJDK 17 into {OWN_JAVA_PREFIX}", file=sys.stderr)
    asyncio.run(install_java())
