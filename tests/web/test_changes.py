"""What changes, on the Review tab."""

from tests.web.conftest import address


async def test_each_entry_is_text_with_a_link_to_its_code(story, person):
    pull = await story.reviewed({"tax.py": "import os\nRATE = 0.2  # quietly changes: <b>Tax</b> is added.\n"})
    page = (await (await person("maintainer")).get(await address(story, pull) + "/review")).text
    assert "Not in the description:" in page and "&lt;b&gt;Tax&lt;/b&gt; is added." in page
    assert f'/blob/{pull.head}/tax.py#L2">tax.py:2</a>' in page
