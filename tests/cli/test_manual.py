"""The manual's links lead somewhere."""
import re

from sep import ROOT


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.M)}


def test_every_link_has_its_page_and_heading():
    links = [(page, page.parent / path if path else page, anchor)
             for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))
             for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text())]
    assert links and not [f"{page.name}: {target.name}#{anchor}" for page, target, anchor in links
                          if not target.exists() or anchor and anchor not in anchors(target)]
