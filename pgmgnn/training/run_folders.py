"""Where an unfinished training keeps its progress."""

import sys
from pathlib import Path

# In the name of every run's folder. Raise it when examples or states change their meaning.
_LAYOUT = "v4"


def run_cache(parent: Path, name: str, settings: str) -> Path:
    """A folder that no run with other settings, or of a release with another layout, uses."""
    folder = parent / f"{name}-{settings}-{_LAYOUT}"
    if not folder.exists():
        if any(not other.name.endswith(_LAYOUT) for other in parent.glob(f"{name}-*")):
            print(f"starting afresh: {parent} holds a run of another release", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
    return folder
