"""Lay the site out as the repository is, so that the same links work in both."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PUBLISHED = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**/*.md", "docs/figures/*"]
PUBLISHED += ["examples/*.md", "examples/*.py"]


def on_config(config: MkDocsConfig) -> None:
    """The README is the index, and the pages that its last section lists are the navigation."""
    _, contents = (ROOT / "README.md").read_text(encoding="utf-8").split("\n## Manual\n")
    pages = re.findall(r"\[([^]]+)\]\(([^)#]+\.md)\)", contents)
    config.nav = [{"Overview": "README.md"}, *({title: path} for title, path in pages)]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Keep the theme's files, and take the rest from the root of the repository."""
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PUBLISHED for path in ROOT.glob(pattern)]
    own = [File(str(path), str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*of_theme, *own])
