"""The shell of every report: one self-contained page that loads nothing and runs no script.

    from ..reports.pages import render
    html = render(Path(__file__).with_name("report.html"), title="Capture", cells=cells, curve=power_curve(cells))

with a template such as

    {% extends "page.html" %}
    {% import "macros.html" as ui %}
    {% block body %}
      {{ ui.findings(sentences, notes) }}
      {{ ui.figure(curve, "Power by sample size.") }}
      {% call(cell) ui.table(cells, ["Cell", "#Mean", "#p"]) %}
        {{ ui.row(cell.name, cell.mean | number, cell.p | p_value) }}
      {% endcall %}
    {% endblock %}

`page.html` shows `title` and, if given, `subtitle`. A heading that starts with # is right-aligned. `ui.grid(headings,
rows)` takes ready rows, and `ui.facts(mapping)` lists names and values. Text is escaped. The filters are the functions
of `words.py`, and `figures.py` turns matplotlib figures into inline SVG. A template that extends nothing gives a
fragment, which another template can take as a value.
"""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from . import words


def render(template: Path, **context: Any) -> Markup:
    """The HTML of a template, which may use its neighbours, `page.html` and `macros.html`."""
    return Markup(_environment(template.parent).get_template(template.name).render(context))


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(words, name) for name in words.__all__}
    return environment
