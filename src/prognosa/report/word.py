"""A report's page as a Word document, so that the two cannot differ. Its tables stay editable."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

import docx
import lxml.html
import numpy as np
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Mm, Pt, RGBColor

from prognosa.report.style import GREY, INK

PAGE, MARGIN = (Mm(210), Mm(297)), Mm(20)
WIDTH = PAGE[0] - 2 * MARGIN
TALLEST_FIGURE = Mm(215)
FONT = "Arial"
SIZES = {
    "Normal": 10,
    "Title": 20,
    "Heading 1": 14,
    "Heading 2": 11.5,
    "Caption": 9,
    "Footer": 8,
    "Table Text": 8.5,
}
HEADINGS = {"h1": "Title", "h2": "Heading 1", "h3": "Heading 2"}
# A table of so many rows is kept on one page.
SHORT_TABLE = 16
# A letter of a table is about this wide, and a cell has this much besides.
LETTER, PADDING = Mm(1.55), Mm(4.5)
LONGEST_WORD, LONGEST_LINE = 18, 48
# A line may break after a hyphen, and a limit would then look positive.
_NEGATIVE = re.compile(r"(?<=[ (])-(?=\d)")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _element(name: str, **attributes: object) -> Any:
    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): str(value) for key, value in attributes.items()})


def _pieces(
    element: Any, bold: bool = False, grey: bool = False, stacked: bool = False
) -> Iterator[tuple[str, bool, bool]]:
    """Runs of text, each with whether it is bold and whether it is grey."""
    bold, grey = bold or element.tag == "strong", grey or bool({"limits", "muted"} & set(element.classes))
    under = stacked and "limits" in element.classes and "loose" not in element.classes
    if element.tag == "br" or "wrap" in element.classes or under:
        yield "\n", bold, grey
    yield re.sub(r"[ \n]+", " ", element.text or ""), bold, grey
    for child in element:
        yield from _pieces(child, bold, grey, stacked)
        yield re.sub(r"[ \n]+", " ", child.tail or ""), bold, grey


def _fill(paragraph: Any, element: Any, bold: bool = False, stacked: bool = False) -> Any:
    """White space collapses as it does in a browser."""
    gap, started = "", bool(paragraph.runs)
    for text, heavy, grey in _pieces(element, bold, stacked=stacked):
        if words := text.strip(" \n"):
            first, *negatives = _NEGATIVE.split(words)
            run = paragraph.add_run(((gap or " " * text.startswith(" ")) if started else "") + first)
            for negative in negatives:
                run._r.append(_element("noBreakHyphen"))
                run.add_text(negative)
            run.bold = (heavy and not grey) or None
            if grey:
                run.font.color.rgb = RGBColor.from_string(GREY[1:])
            gap, started = " " * text.endswith(" "), True
        elif text:
            gap = "\n" if "\n" in text + gap else " "
    return paragraph


class _Writer:
    def __init__(self, pictures: Mapping[str, bytes]) -> None:
        self.document, self.pictures, self.numbers = docx.Document(), pictures, {"Table": 0, "Figure": 0}
        page, styles = self.document.sections[0], self.document.styles
        page.page_width, page.page_height = PAGE
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
        styles.add_style("Table Text", styles["Normal"].type).base_style = styles["Normal"]
        for name, size in SIZES.items():
            font = styles[name].font
            font.size, font.color.rgb = Pt(size), RGBColor.from_string(INK[1:])
            for fonts in styles[name].element.xpath(".//w:rFonts"):  # A theme's font would win over ours.
                fonts.attrib.clear()
            font.name = FONT
        styles["Caption"].font.bold = False
        for name, (before, after) in {
            "Normal": (0, 6),
            "Caption": (8, 4),
            "Table Text": (1, 1),
            "Heading 1": (16, 4),
        }.items():
            spacing = styles[name].paragraph_format
            spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1.0

    @staticmethod
    def _field(paragraph: Any, instruction: str, shown: str, bold: bool = False) -> None:
        field, run = _element("fldSimple", instr=instruction), paragraph.add_run(shown)
        run.bold = bold
        paragraph._p.append(field)
        field.append(run._r)

    def caption(self, kind: str, element: Any) -> Any:
        """Numbered by a field, so that Word renumbers what the authors keep."""
        self.numbers[kind] += 1
        paragraph = self.document.add_paragraph(style="Caption")
        paragraph.add_run(f"{kind} ").bold = True
        self._field(paragraph, f"SEQ {kind} \\* ARABIC", str(self.numbers[kind]), bold=True)
        paragraph.add_run(".").bold = True
        element.text = f" {element.text or ''}"
        paragraph.paragraph_format.keep_together = True
        return _fill(paragraph, element)

    def figure(self, element: Any) -> None:
        paragraph = self.document.add_paragraph()
        picture = paragraph.add_run().add_picture(
            io.BytesIO(self.pictures[element.get("id").partition("-")[2]])
        )
        scale = min(1, WIDTH / picture.width, TALLEST_FIGURE / picture.height)
        picture.width, picture.height = Emu(int(scale * picture.width)), Emu(int(scale * picture.height))
        picture._inline.docPr.set("descr", element.find("div").get("aria-label"))
        paragraph.alignment, paragraph.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True
        self.caption("Figure", element.find("figcaption")).paragraph_format.space_after = Pt(10)

    def table(self, element: Any) -> None:
        self.caption("Table", element.find("caption")).paragraph_format.keep_with_next = True
        rows, style = list(element.iter("tr")), self.document.styles["Table Text"].style_id
        widths, stacked = _widths(rows, "stacked" in element.classes)
        table = self.document.add_table(len(rows), len(widths))
        table.autofit = False
        for column, width in zip(table.columns, widths, strict=True):
            column.width = width
        for at, (source, row) in enumerate(zip(rows, table.rows, strict=True)):
            kinds, cells, place = set(source.classes), row.cells, 0
            row._tr.get_or_add_trPr().extend([_element("cantSplit"), *[_element("tblHeader")] * (not at)])
            heads = not at or "heading" in kinds or len(source) == 1
            rules = ["top"] * (not at) + ["bottom"] * (at in (0, len(rows) - 1))
            for given in source:
                cell, span = cells[place], int(given.get("colspan", 1))
                if span > 1:
                    cell = cell.merge(cells[place + span - 1])
                cell.width, place = sum(widths[place : place + span]), place + span
                borders = _element("tcBorders")
                borders.extend(_element(side, val="single", sz=6, color=INK[1:]) for side in rules)
                shading = [_element("shd", val="clear", fill="F0F3F6")] * ("heading" in kinds)
                cell._tc.get_or_add_tcPr().extend(
                    [borders, *shading, *[_element("vAlign", val="bottom")] * (not at)]
                )
                paragraph = _fill(
                    cell.paragraphs[0], given, not at or bool(kinds & {"heading", "lead"}), stacked
                )
                paragraph._p.style = style
                if given is not source[0] and "text" not in given.classes:
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
                if "indent" in given.classes:
                    paragraph.paragraph_format.left_indent = Mm(3)
                if heads or (len(rows) <= SHORT_TABLE and source is not rows[-1]):
                    paragraph.paragraph_format.keep_with_next = True
        self.document.add_paragraph(style="Table Text")

    def write(self, element: Any) -> None:
        if element.tag == "nav" or {"screen", "brand"} & set(element.classes):
            return
        if element.tag in HEADINGS:
            _fill(self.document.add_paragraph(style=HEADINGS[element.tag]), element)
        elif element.tag in ("figure", "table"):
            getattr(self, element.tag)(element)
        elif element.tag == "li" or "flow" in element.getparent().classes:
            _fill(self.document.add_paragraph(style="List Bullet"), element)
        elif element.tag == "footer":
            footer = _fill(self.document.sections[0].footer.paragraphs[0], element)
            footer.add_run(" Page ")
            self._field(footer, "PAGE", "1")
        elif element.tag == "p":
            paragraph = self.document.add_paragraph()
            if "warning" in element.classes:
                paragraph.add_run("Caution: ").bold = True
                element.text = (element.text or "").lstrip()
            _fill(paragraph, element)
        else:
            for child in element:
                self.write(child)


def _needs(rows: list[Any], stacked: bool) -> np.ndarray:
    """(2, columns): the width at which only words wrap, and at which nothing does but a heading."""
    letters = np.zeros((2, len(rows[0])))
    for row in rows:
        for at, cell in enumerate(row if len(row) == len(rows[0]) else ()):
            lines = "".join(text for text, *_ in _pieces(cell, stacked=stacked)).split("\n")
            line = max(len(" ".join(each.split())) for each in lines)
            word = min(max(map(len, " ".join(lines).split()), default=0), LONGEST_WORD)
            if row is rows[0]:
                own = (1.2 * word, max(1.2 * word, line / 2))
            elif at == 0 or "text" in cell.classes:
                own = (1.1 * word + 2, min(line, LONGEST_LINE) + 2)
            else:
                own = (line, line)
            letters[:, at] = np.maximum(letters[:, at], own)
    return letters * LETTER + PADDING


def _widths(rows: list[Any], stacked: bool) -> tuple[list[int], bool]:
    """Also whether notes go under their numbers, as they must if the table is too wide otherwise."""
    stacked = stacked or _needs(rows, False).mean(axis=0).sum() > WIDTH
    least, wanted = _needs(rows, stacked)
    widths = least + (wanted - least) * np.clip((WIDTH - least.sum()) / max((wanted - least).sum(), 1), 0, 1)
    return [int(width * WIDTH / widths.sum()) for width in widths], stacked


def word_document(page: str, pictures: Mapping[str, bytes]) -> bytes:
    """`pictures` are the page's figures by name, as PNG."""
    root, writer = lxml.html.document_fromstring(_NOT_XML.sub(" ", page)), _Writer(pictures)
    for child in root.body:
        writer.write(child)
    properties = writer.document.core_properties
    properties.title = " ".join(root.findtext("head/title").split())[:255]
    properties.author = properties.comments = properties.last_modified_by = ""
    written = io.BytesIO()
    writer.document.save(written)
    return written.getvalue()
