"""A page as a tree, for tests that need no browser."""

from html.parser import HTMLParser


class Node:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @classmethod
    def parse(cls, html):
        parser, line = HTMLParser(), [cls("", ())]

        def start(tag, attributes):
            line[-1].children.append(node := cls(tag, attributes))
            if tag not in ("meta", "link", "input"):
                line.append(node)

        def end(tag):
            assert line.pop().tag == tag

        parser.handle_starttag, parser.handle_endtag = start, end
        parser.handle_data = lambda text: line[-1].children.append(text)
        parser.feed(html)
        [root] = line
        return root

    @property
    def text(self):
        return "".join(each if isinstance(each, str) else each.text for each in self.children)

    @property
    def words(self):
        return " ".join(self.text.split())

    def all(self, selector):
        """By tags, classes or ids, each inside the one before."""
        first, _, rest = selector.partition(" ")
        found = []
        for node in (each for each in self.children if isinstance(each, Node)):
            classes = (f".{name}" for name in node.attributes.get("class", "").split())
            if first in (node.tag, f"#{node.attributes.get('id')}", *classes):
                found += node.all(rest) if rest else [node]
            else:
                found += node.all(selector)
        return found

    def texts(self, selector):
        return [node.words for node in self.all(selector)]
