"""Where the built-in specs are."""

from pathlib import Path

from symcount.errors import unknown_name

_PACKAGE = Path(__file__).resolve().parents[2]
# Inside the package once installed, and beside it in a checkout.
FOLDER = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.json"))}


def named(name: str) -> Path:
    """A built-in spec, or as parts/NAME a file of blocks that several of them import."""
    known = built_in() | {f"parts/{path.stem}": path for path in FOLDER.glob("parts/*.json")}
    if name not in known:
        raise unknown_name("built-in spec", name, known)
    return known[name]
