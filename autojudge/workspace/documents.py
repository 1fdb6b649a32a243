"""Turn a file of any format into text, within fixed bounds. Nothing is run or unpickled."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO, Literal
from xml.etree import ElementTree

from autojudge.plumbing.text import encodable

PROBE_BYTES = 4096
HEAD_BYTES = 2 * 2**20
TAIL_BYTES = 2**18  # A log's result is at its end.
DOCUMENT_BYTES = 16 * 2**20  # of what must be parsed whole
PDF_PAGES = 200
PDF_STREAM_BYTES = 2 * 2**20
PDF_OPERATIONS = 100_000
TABLE_ROWS = 1000

Kind = Literal["text", "table", "notebook", "pdf", "parquet", "workbook", "image", "binary"]

_NOTE = re.compile("⟦[^⟦⟧\n]*⟧")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")


class Refused(Exception):
    """Something is not shown. The judge reads the reason, so it holds nothing from the workspace."""


def note(words: str) -> str:
    """Mark words as ours, so that they cannot be quoted as a file's."""
    return f"⟦{words}⟧"


def without_notes(text: str) -> str:
    """Return the text without our notes in it."""
    return _NOTE.sub("", text)


def kind_of(name: str, start: bytes) -> Kind:
    """Return a file's format. Its first bytes decide, so a text file named plot.png is no picture."""
    suffix = name[name.rfind(".") :].lower()
    if start.startswith(b"%PDF-"):
        return "pdf"
    if b"\0" not in start and 8 * start.decode(errors="replace").count("\ufffd") <= len(start):
        return "notebook" if suffix == ".ipynb" else "table" if suffix in (".csv", ".tsv") else "text"
    if suffix in _IMAGE_SUFFIXES or start.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        return "image"
    return "parquet" if start.startswith(b"PAR1") else "workbook" if suffix == ".xlsx" else "binary"


def as_text(file: BinaryIO, kind: Kind, size: int) -> str:
    """Return the file's text, or raise Refused if it has none that can be read."""
    if kind in ("image", "binary"):
        raise Refused(f"it is {'an image' if kind == 'image' else 'a binary file'}, with no text")
    if kind == "text" or (kind in ("table", "notebook") and size > DOCUMENT_BYTES):
        return _plain(file, size)
    if kind == "table":
        return _table(_plain(file, size), whole=size <= HEAD_BYTES + TAIL_BYTES)
    if kind != "parquet" and size > DOCUMENT_BYTES:
        raise Refused(f"it is larger than the limit of {DOCUMENT_BYTES // 2**20} MB")
    try:
        return encodable(_joined(_PARSERS[kind](file)))
    except Exception:  # On a damaged file, a parser can raise anything.
        raise Refused(f"it is damaged, encrypted or too large to be read as a {kind} file") from None


def _plain(file: BinaryIO, size: int) -> str:
    if size <= HEAD_BYTES + TAIL_BYTES:
        data = file.read(size)
    else:
        start = file.read(HEAD_BYTES)
        file.seek(size - TAIL_BYTES)
        # The cut may fall inside a key, which would not be known for one without its first line.
        end = re.sub(rb"(?s)\A.{0,16000}END [A-Z0-9 ]*PRIVATE KEY", b"", file.read(TAIL_BYTES))
        gap = note(f"{size - len(start) - len(end):,} bytes cannot be read here, nor their lines counted")
        data = b"\n".join([start, gap.encode(), end])
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\0", "\ufffd")


def _joined(parts: Iterable[str]) -> str:
    text = io.StringIO()
    for part in parts:
        text.write(part[:HEAD_BYTES] + "\n")
        if text.tell() > HEAD_BYTES:
            text.write(note("the rest is too long to be read"))
            break
    return text.getvalue()


def _table(text: str, *, whole: bool) -> str:
    """Put a count of the rows on the table's first line, so that lines keep their numbers."""
    try:
        rows = sum(1 for row in csv.reader(io.StringIO(text)) if row) if whole else 0
    except csv.Error:
        rows = 0
    return note(f"{rows:,} rows, any header included") + text if rows else text


def _notebook(file: BinaryIO) -> Iterator[str]:
    for number, cell in enumerate(json.load(file)["cells"], start=1):
        is_code = cell["cell_type"] == "code"
        state = "text" if not is_code else "code" if cell.get("execution_count") else "code, not run"
        yield note(f"cell {number}: {state}")
        yield "".join(cell["source"])
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            yield note("image output" if any(name.startswith("image/") for name in data) else "output")
            error = f"{output['ename']}: {output['evalue']}" if "ename" in output else ""
            yield "".join(output.get("text") or data.get("text/plain") or error)


def _pdf(file: BinaryIO) -> Iterator[str]:
    import pypdf  # noqa: PLC0415 (slow to import)

    operations = unpacked = pictures = 0

    def count(operator: bytes, *state: Any) -> None:
        nonlocal operations, pictures
        operations += 1
        pictures += operator in (b"Do", b"INLINE IMAGE")
        if operations > PDF_OPERATIONS:
            raise OverflowError

    streams = ("zlib", "lzw", "run_length", "brotli", "array_based_stream")
    limits: dict[str, Any] = {f"{name}_maximum_output_length": PDF_STREAM_BYTES for name in streams}
    # Without the last, pypdf may start a program to decode a stream.
    with pypdf.apply_configuration(**limits, jbig2dec_binary=None):
        pages = pypdf.PdfReader(file).pages
        for number, page in enumerate(pages, start=1):
            pictures = 0
            try:
                contents = page.get_contents()
                unpacked += len(contents.get_data()) if contents is not None else 0
                if number > PDF_PAGES or unpacked > 2 * PDF_STREAM_BYTES:
                    raise OverflowError
                text = page.extract_text(visitor_operand_before=count)
            except (OverflowError, pypdf.errors.LimitReachedError):
                yield note(f"pages {number} to {len(pages)} are too much to be read")
                return
            yield note(f"page {number} of {len(pages)}" + f", with {pictures} pictures" * bool(pictures))
            yield text


def _parquet(file: BinaryIO) -> Iterator[str]:
    import pyarrow.parquet as pq  # noqa: PLC0415 (slow to import)

    table = pq.ParquetFile(file)
    rows = table.metadata.num_rows
    fits = rows and table.metadata.row_group(0).total_byte_size <= 4 * DOCUMENT_BYTES
    shown = min(TABLE_ROWS, table.metadata.row_group(0).num_rows) if fits else 0
    yield note(f"{rows:,} rows, of which {shown:,} follow")
    yield ",".join(table.schema_arrow.names)
    # One at a time: a small file can repeat a huge value in every row.
    for batch in islice(table.iter_batches(1, [0], use_threads=False), shown) if shown else ():
        yield ",".join(str(column[0].as_py()) for column in batch.columns)


def _workbook(file: BinaryIO) -> Iterator[str]:
    """Yield each cell as it is stored. openpyxl would convert values, and load some parts without a bound."""
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/\w+\.xml", name)]

        def elements(name: str, tag: str) -> Iterator[ElementTree.Element]:
            if archive.getinfo(name).file_size > DOCUMENT_BYTES:
                raise OverflowError
            with archive.open(name) as part:
                for _, element in ElementTree.iterparse(part):
                    if element.tag.endswith(f"}}{tag}"):
                        yield element
                        element.clear()

        def words(element: ElementTree.Element) -> str:
            return element.findtext("{*}v") or "".join(t.text or "" for t in element.iterfind(".//{*}t"))

        strings = "xl/sharedStrings.xml"
        texts = [words(item) for item in elements(strings, "si")] if strings in archive.namelist() else []
        for number, name in enumerate(names[:20], start=1):
            yield note(f"sheet {number} of {len(names)}, up to {TABLE_ROWS:,} rows")
            for row in islice(elements(name, "row"), TABLE_ROWS):
                cells = ((c, texts[int(words(c))] if c.get("t") == "s" else words(c)) for c in row[:200])
                yield ", ".join(f"{cell.get('r', '')}={value[:2000]}" for cell, value in cells if value)


_PARSERS: dict[str, Callable[[BinaryIO], Iterator[str]]] = {
    "notebook": _notebook,
    "pdf": _pdf,
    "parquet": _parquet,
    "workbook": _workbook,
}
