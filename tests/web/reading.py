"""Reading a page's HTML without a browser."""

from html.parser import HTMLParser

_VOID = {"meta", "link", "img", "input", "br"}


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, attributes, []

    def __getitem__(self, name):
        return self.attributes[name]

    def all(self, tag=None, kind=None, having=None):
        """The descendants with this tag, class and attribute."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                classes = (child.attributes.get("class") or "").split()
                if (
                    tag in (None, child.tag)
                    and kind in (None, *classes)
                    and having in (None, *child.attributes)
                ):
                    found.append(child)
                found += child.all(tag, kind, having)
        return found

    def one(self, tag=None, kind=None, having=None):
        [only] = self.all(tag, kind, having)
        return only

    @property
    def raw(self):
        return "".join(child if isinstance(child, str) else child.raw for child in self.children)

    @property
    def text(self):
        words = (child if isinstance(child, str) else child.text for child in self.children)
        return " ".join(" ".join(words).split())

    @property
    def rows(self):
        """The cells of every table's body."""
        rows = (row for body in self.all("tbody") for row in body.all("tr"))
        return [[cell.text for cell in row.all("td")] for row in rows]

    @property
    def facts(self):
        return {k.text: v.text for k, v in zip(self.all("dt"), self.all("dd"), strict=True)}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element(None, {})]

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(element := Element(tag, dict(attributes)))
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag, f"</{tag}> closes nothing, at {self.getpos()}"

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(response):
    parser = _Parser()
    parser.feed(response.text)
    [document] = parser.open
    return document


def page(collector, path, status=200, /, **params):
    """A page's main part."""
    response = collector.http.get(path, params=params or None)
    assert response.status_code == status, parse(response).one("main").text + collector.log[-1500:]
    return parse(response).one("main")
