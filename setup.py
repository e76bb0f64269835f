from pathlib import Path

from setuptools import find_packages, setup

PACKAGES = ["conf", "jobs", "schemas", "sidmill", "udfs"]

setup(
    name="sidmill",
    version="0.1.0",
    description="Spark jobs that turn a marketplace's catalog into semantic IDs and training tables",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=[*PACKAGES, *(f"{name}.*" for name in PACKAGES)]),
    package_data={"": ["*.json", "*.sql", "*.xml", "profiles/*.yaml"]},
    install_requires=[
        "accelerate>=1.10",
        "bm25s>=0.2",
        "delta-spark>=4.4.1,<4.5",
        "faiss-cpu>=1.9",
        "filelock>=3.16",
        "great-expectations>=1.19,<2",
        "huggingface-hub>=1",
        "numpy>=2",
        "pandas>=2.2,<3",
        "pyarrow>=18",
        "pydantic>=2.9,<3",
        "pyspark>=4.1,<4.2",
        "pyyaml>=6",
        "regex",
        "safetensors>=0.4",
        "scikit-learn>=1.5",
        "scipy>=1.13",
        "sentence-transformers>=6",
        "torch>=2.9",
        "transformers>=5.27",
        "typer>=0.20",
    ],
    extras_require={
        "dev": [
            "cryptography>=45",
            "hypothesis",
            "import-linter",
            "mypy",
            "psutil",
            "py-rattler",
            "pytest",
            "ruff",
            "trl",
            "types-PyYAML",
        ],
    },
    entry_points={"console_scripts": ["sidmill = jobs.cli:main"]},
)
