"""Pins a Hugging Face model, by name or by folder, to exactly one set of weights."""

import hashlib
import os
from pathlib import Path

from sidmill.errors import InputError


def pin(model: str, revision: str | None = None, setting: str = "embed.model") -> tuple[str, str]:
    """Return the model's name or absolute path, and its exact revision. A downloaded model needs no network."""
    if Path(model).is_dir():
        return str(Path(model).resolve()), folder_hash(Path(model))
    quiet_hugging_face()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json", revision=revision)
        if not isinstance(config, str):
            config = hf_hub_download(model, "config.json", revision=revision)
    except (OSError, ValueError) as error:
        raise unusable(model, setting, error) from None
    return model, Path(config).parent.name


def folder_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(
        path for path in folder.rglob("*") if path.suffix in (".json", ".model", ".safetensors", ".txt")
    ):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def quiet_hugging_face() -> None:
    """Turn off Hugging Face's telemetry, weight conversion and chatter.

    Call this before importing its libraries, which read these variables when they are imported.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def unusable(model: str, setting: str, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:300]
    return InputError(
        f"Cannot load the model {model}. Set {setting} to a Hugging Face name or a folder, with safetensors "
        f"weights and no code of its own. ({cause})"
    )
