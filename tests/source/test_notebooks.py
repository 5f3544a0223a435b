import json

from app.source.formats.notebooks import cells


def test_a_notebook_of_another_format_is_shown_raw():
    worksheets = [{"cells": [{"cell_type": "code", "input": "run()"}]}]
    text = json.dumps({"cells": [{"cell_type": "code", "source": "f()"}], "nbformat": 3, "worksheets": worksheets})
    assert cells(text) == text
