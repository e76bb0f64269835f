import runpy
from pathlib import Path

from setuptools import find_packages, setup

PACKAGES = ["airflow_dags", "conf", "jobs", "schemas", "sidmill", "udfs"]
SPARK = [
    "chardet>=7.8",
    "clevercsv>=0.8",
    "defusedxml>=0.7",
    "delta-spark>=4.4.1,<4.5",
    "deltalake>=1.8,<2",
    "great-expectations>=1.19,<2",
    "ijson>=3.3",
    "jinja2>=3.1",
    "matplotlib>=3.9",
    "openai>=2",
    "openpyxl>=3.1",
    "pyspark>=4.1,<4.2",
    "python-dateutil>=2.9",
    "python-stdnum>=2",
]

setup(
    name="sidmill",
    version=runpy.run_path(str(Path(__file__).parent / "sidmill" / "__init__.py"))["__version__"],
    description="Spark jobs that turn a marketplace's catalog into semantic IDs and training tables",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=[*PACKAGES, *(f"{name}.*" for name in PACKAGES)]),
    package_data={
        "": ["*.example", "*.html", "*.json", "*.sql", "*.xml", "presets/*.yaml", "profiles/*.yaml", "prompts/*.txt"]
    },
    # All that `train`, `search`, `serve` and `evaluate` need.
    install_requires=[
        "accelerate>=1.10",
        "bm25s>=0.2",
        "faiss-cpu>=1.9",
        "fastapi>=0.115",
        "filelock>=3.16",
        "huggingface-hub>=1",
        "joblib>=1.4",
        "numpy>=2",
        "pandas>=2.2,<3",
        "peft>=0.17",
        "prometheus-client>=0.20",
        "psutil",
        "pyarrow>=18",
        "pydantic>=2.9,<3",
        "pyroaring>=1",
        "pyyaml>=6",
        "regex",
        "safetensors>=0.4",
        "scikit-learn>=1.5",
        "scipy>=1.13",
        "sentence-transformers>=6",
        "torch>=2.9",
        "transformers>=5.27",
        "typer>=0.20",
        "tzdata",
        "uvicorn>=0.30",
    ],
    extras_require={
        "spark": SPARK,
        "bench": ["splink>=5,<6"],
        "dev": [
            *SPARK,
            "cryptography>=45",
            "hypothesis",
            "import-linter",
            "mlflow-skinny",
            "mypy",
            "py-rattler",
            "pytest",
            "pytest-xdist",
            "ruff",
            "selenium",
            "tensorboard",
            "transformers[serving]",
            "trl",
            "types-python-dateutil",
            "types-PyYAML",
            "uv",
        ],
    },
    entry_points={"console_scripts": ["sidmill = jobs.cli:main"]},
)
