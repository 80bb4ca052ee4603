"""Fetching just the config of a model on the Hugging Face Hub."""

from pathlib import Path

from symcount.errors import SymcountError


def fetch_config(reference: str) -> Path:
    """The cached `config.json` of ORG/NAME, or of ORG/NAME@REVISION."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise SymcountError(
            f"hf:{reference} needs huggingface_hub: run `pip install huggingface_hub`, "
            'or `pip install ".[hub]"` in a clone'
        ) from None
    repository, _, revision = reference.partition("@")
    try:
        return Path(hf_hub_download(repository, "config.json", revision=revision or None))
    except Exception as error:  # the errors are those of whichever HTTP client the hub uses
        reason = " ".join(str(error).split())[:200]
        raise SymcountError(
            f"hf:{reference}: cannot fetch config.json; check the name and the connection, and "
            f"log in (hf auth login) for a gated model. The hub says: {reason}"
        ) from None
