"""Where the built-in specs are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
# Inside the package once installed, and beside it in a checkout.
FOLDER = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.json"))}
