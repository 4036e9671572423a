"""The XML that formats are written in, or carry."""

from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from zchunkstore.core.errors import MalformedSourceError


class _Builder(TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise MalformedSourceError("its XML has a DOCTYPE, which this format never needs")


def parse_xml(text: str | bytes) -> Element:
    parser = XMLParser(target=_Builder())
    try:
        parser.feed(text.strip())
        root: Element = parser.close()
    except ParseError as error:
        raise MalformedSourceError(f"its XML is truncated or damaged ({error})") from error
    return root
