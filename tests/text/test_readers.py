import gzip
import io
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.errors import InputError
from relabel_plugin.text.readers.plain import decode_chunks
from relabel_plugin.text.sources import read_documents
from tests.text.helpers import make_word_run, write_pdf, write_word


def read_content(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    [document] = read_documents(tmp_path / name)
    return document


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<title>A</title><style>p{}</style><script>a='<p>'</script><p>R&amp;D", "R&D"),
        ("<p><b>S</b>el<!-- x -->by\n  is<br>wet<sup>12</sup><p>Yes", "Selby is\nwet¹²\n\nYes"),
        ("<p hidden>A<b>B</b></p><i style='display: none'>C</i><template>D</template>E", "E"),
        ("<table><tr><td>Ada<td>Lind</table><ul><li>A<li>B</ul>", "Ada\n\nLind\n\nA\n\nB"),
        ("<pre>a\nb</pre></body></html><p>c", "a\nb\n\nc"),
        pytest.param("<div>" * 5000 + "deep", "deep", id="deep"),
        ("", ""),
    ],
)
def test_html_reader_gives_visible_text(tmp_path, page, expected):
    assert read_content(tmp_path, "a.HTM", page.encode()).text == expected


@pytest.mark.parametrize(
    ("declared", "encoding"), [("iso-8859-1", "cp1252"), ("iso-8859-1", "utf-8"), ("", "utf-16")]
)
def test_html_reader_decodes_page(tmp_path, declared, encoding):
    page = f'<meta charset="{declared}"><p>“Zoë”'
    assert read_content(tmp_path, "a.html", page.encode(encoding)).text == "“Zoë”"


def test_word_reader_gives_accepted_text_tables_and_notes(tmp_path):
    changes = "<w:del><w:r><w:delText>Ulm</w:delText></w:r></w:del>"
    changes += f"<w:ins>{make_word_run('Sel')}</w:ins>{make_word_run('by &amp; left.')}"
    note = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    cells = "".join(f"<w:tc><w:p>{make_word_run(name)}</w:p></w:tc>" for name in ("Bo", "Roe"))
    body = (
        f"<w:p>{make_word_run('Ada saw ')}{changes}{note}</w:p><w:tbl><w:tr>{cells}</w:tr></w:tbl>"
    )
    footnote = f'<w:footnote w:id="2"><w:p>{make_word_run("In May.")}</w:p></w:footnote>'
    [document] = read_documents(write_word(tmp_path / "letter", body, footnote))
    assert document.text == "Ada saw Selby & left.[1]\n\nBo\n\nRoe\n\nIn May."


def test_pdf_reader_joins_pages_without_running_lines(tmp_path, caplog):
    bodies = [["Zoë docks at Sel-", "by with"], ["Ada."], ["The end."]]
    pages = [["Harbour report", *body, f"Page {n} of 4"] for n, body in enumerate(bodies, 1)]
    content = write_pdf(tmp_path / "a.pdf", [*pages[:2], None, pages[2]]).read_bytes()
    document = read_content(tmp_path, "b.pdf.gz", gzip.compress(content))
    assert document.text == "Zoë docks at Sel-\nby with\n\fAda.\n\f\n\fThe end."
    fields = [document.get_page_field(document.text.index(w)) for w in ("Zoë", "Ada", "The")]
    assert fields == [{"page": 1}, {"page": 2}, {"page": 4}]
    assert "the first is page 3" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"%PDF-1.4\nSelby", "not a readable PDF"),
        ("a.docx", b"PK\x03\x04Selby", "not a readable Word document"),
        ("a.docx", b"\xd0\xcf\x11\xe0Selby", "without a password"),
        ("a.rtf", b"{\\rtf1 Selby}", "save it as docx"),
        ("a.html", b"<p>Caf\xe9 in", "not UTF-8"),
        pytest.param(
            "a.txt", b"Selby.\n" * 30_000 + b"\xe9 ", ":30001: the file is not", id="late"
        ),
    ],
)
def test_unreadable_file_gives_error_and_no_text(tmp_path, name, content, message):
    document = read_content(tmp_path, name, content)
    assert (document.text, message in document.error) == ("", True)


def test_scanned_pdf_gives_error(tmp_path):
    [document] = read_documents(write_pdf(tmp_path / "a.pdf", [None]))
    assert "run OCR" in document.error


def test_reader_names_missing_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "relabel_plugin.text.readers.pdf", None)
    assert "relabel_plugin[formats]" in read_content(tmp_path, "a.pdf", b"%PDF-").error


def test_late_error_in_pipe_is_fatal(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Selby.\n" * 30_000 + b"\xe9")))
    with pytest.raises(InputError, match="-:30001: the file is not UTF-8"):
        list(read_documents("-"))


@given(st.text("aé東😀\n"), st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]), st.integers(2, 5))
def test_decode_chunks_is_independent_of_chunk_size(text, encoding, size):
    content = f"\ufeff{text}".encode(encoding)
    chunks = (content[start : start + size] for start in range(0, len(content), size))
    assert "".join(decode_chunks(chunks, "a")) == f"\ufeff{text}"


def test_pdf_reader_removes_footer_of_two_pages(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", [["To Sel-", "Notes", "1"], ["by.", "Notes", "2"]])
    assert next(read_documents(path)).text == "To Sel-\n\fby."
