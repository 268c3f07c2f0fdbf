"""Hooks of MkDocs and Griffe, which let the pages and docstrings read well without them too."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]


def on_files(files, config):
    """Serve the examples with the manual."""
    for path in sorted((ROOT / "examples").glob("*.py")):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../examples/", "](examples/")


class Docstrings(griffe.Extension):
    """Fences each `>>>`, which Markdown reads as a quotation, and lists a NamedTuple's fields."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = re.compile(r"^( *)>>>.*(?:\n.+)*", re.M)
            text = example.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)
            is_tuple = obj.is_class and "NamedTuple" in map(str, obj.bases)
            obj.docstring.value = text.replace("\nArgs:", "\nAttributes:") if is_tuple else text
