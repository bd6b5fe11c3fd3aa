"""Renders the HTML pages. They need no network, run no script, and escape every sentence."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from dragoman.text.normalisation import Normaliser

MAX_EXCERPT_LENGTH = 240


def format_excerpt(text: str) -> str:
    """Truncate a sentence and mask its e-mail addresses, because pages are meant to be shared."""
    text = Normaliser(mask_emails=True)(text[: 4 * MAX_EXCERPT_LENGTH])
    return text if len(text) <= MAX_EXCERPT_LENGTH else f"{text[:MAX_EXCERPT_LENGTH]}…"


def render_page(template: str, /, **values: Any) -> str:
    """Render TEMPLATE.html.jinja of this directory with `values`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "excerpt": format_excerpt,
        "decimal": "{:.2f}".format,
        "number": "{:,}".format,
        "percent": "{:.2%}".format,
    }
    return environment.get_template(f"{template}.html.jinja").render(values)


def render_attention_page(maps: Sequence[dict[str, Any]], languages: tuple[str, str]) -> str:
    return render_page("pages.attention", maps=maps, languages=languages)
