"""Puts conda-forge's OpenJDK into the virtual environment, unless the machine has one that Spark supports."""

import asyncio
import re
import ssl
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import rattler
from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from jobs.core.java import OWN_JAVA_PREFIX, use_java
from sidmill.errors import InputError

# These are the Java versions that Spark 4.1 documents.
SUPPORTED = (17, 21)
# Every JDK ships its trust store with this password.
STORE_PASSWORD = "changeit"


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


def trust_what_the_machine_trusts() -> None:
    """Add the machine's certificate authorities to Java's trust store, as a distribution's own Java has them.

    Behind a company's proxy, Maven Central is out of reach otherwise.
    """
    bundle = ssl.get_default_verify_paths().cafile
    if bundle is None:
        return
    # Some long-standing roots break a rule of RFC 5280, which is nothing that the user can mend.
    with warnings.catch_warnings(action="ignore"):
        authorities = x509.load_pem_x509_certificates(Path(bundle).read_bytes())
    named = [pkcs12.PKCS12Certificate(each, f"machine-{n}".encode()) for n, each in enumerate(authorities)]
    with tempfile.NamedTemporaryFile() as store:
        store.write(pkcs12.serialize_java_truststore(named, BestAvailableEncryption(STORE_PASSWORD.encode())))
        store.flush()
        home = Path(use_java()).parents[1]
        source = ["-srckeystore", store.name, "-srcstorepass", STORE_PASSWORD]
        target = ["-destkeystore", f"{home}/lib/security/cacerts", "-deststorepass", STORE_PASSWORD]
        subprocess.run(
            [f"{home}/bin/keytool", "-importkeystore", "-noprompt", *source, *target], check=True, capture_output=True
        )


if __name__ == "__main__" and not has_supported_java():
    print(f"No Java 17 or 21 found. Installing OpenJDK 17 into {OWN_JAVA_PREFIX}", file=sys.stderr)
    asyncio.run(install_java())
    trust_what_the_machine_trusts()
