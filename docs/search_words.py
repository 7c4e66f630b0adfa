"""A Sphinx extension that drops accents from the search, so that Matérn finds `matern`."""

import unicodedata

from sphinx.search.en import SearchEnglish


class Unaccented(SearchEnglish):
    js_splitter_code = r"""
var splitQuery = (query) =>
  query.normalize("NFD").replace(/\p{Mark}/gu, "").match(/[\p{Letter}\p{Number}_]+/gu) ?? [];
"""

    def split(self, input):
        letters = unicodedata.normalize("NFD", input)
        return super().split("".join(c for c in letters if not unicodedata.combining(c)))


def setup(app):
    app.add_search_language(Unaccented)
