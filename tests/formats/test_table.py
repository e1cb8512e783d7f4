import csv
import io
import zipfile

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relabel_plugin.errors import InputError
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.formats.helpers import correct_file, read_facts, write_text

HEADER = ["Sentence", "Head", "Tail", "Relation"]
ROW = ["Ada left Oslo", "Ada", "Oslo", "in"]


def correct_last_row(path, output, **changes):
    correct_file(RelationParser(), path, output, lambda records: records[-1].update(changes))


@settings(max_examples=30)
@given(
    notes=st.lists(
        st.sampled_from(["-3.5", "=1+1", "a\r\nb", 'a "b", c;', "", "007"]), min_size=2, max_size=2
    ),
    delimiter=st.sampled_from(",;"),
    ending=st.sampled_from(["\n", "\r\n"]),
    prefix=st.sampled_from(["", "\ufeff", "A title\n\n"]),
)
def test_corrected_csv_differs_only_in_corrected_cell(
    tmp_path_factory, notes, delimiter, ending, prefix
):
    def encode(label):
        rows = [["Note", *HEADER, "Note"], [notes[0], *ROW, notes[1]], []]
        stream = io.StringIO()
        writer = csv.writer(stream, delimiter=delimiter, lineterminator=ending)
        writer.writerows([*rows, [notes[1], *ROW[:3], label, notes[0]]])
        return prefix + stream.getvalue()

    path = write_text(tmp_path_factory.mktemp("table") / "in.csv", encode("in"))
    correct_last_row(path, path.with_name("out.csv"), relation='a,;"b"')
    assert path.with_name("out.csv").read_bytes() == encode('a,;"b"').encode()


def test_verified_mark_adds_column(tmp_path):
    header, row = "\t".join(HEADER), "\t".join(ROW)
    path = write_text(tmp_path / "in", f"{header}\n{row}\n\n{header}\n{row}")
    correct_last_row(path, tmp_path / "out", verified=True)
    expected = f"{header}\tverified\n{row}\t\n\n{header}\tverified\n{row}\ttrue"
    assert (tmp_path / "out").read_text() == expected


def test_corrected_parquet_keeps_column_types(tmp_path):
    row = dict(zip(HEADER, ROW, strict=True)) | {"score": -3.5, "ids": [1]}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row, row]), path := tmp_path / "in")
    correct_last_row(path, tmp_path / "out", relation="left", verified=True)
    expected = [row | {"verified": None}, row | {"Relation": "left", "verified": True}]
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pylist() == expected


def make_workbook():
    workbook = openpyxl.Workbook()
    for row in (["A title"], [*HEADER, "Score"], [*ROW, "=1+1"], [*ROW, -3.5]):
        workbook.active.append(row)
    workbook.active["D4"].font = openpyxl.styles.Font(bold=True)
    workbook.create_sheet("other").append(HEADER)
    return workbook


def test_corrected_workbook_differs_only_in_corrected_cells(tmp_path, caplog):
    path, output = tmp_path / "in.xlsx", tmp_path / "out.xlsx"
    make_workbook().save(path)
    correct_last_row(path, output, relation="=a<b", verified=True)
    sheet = openpyxl.load_workbook(output).active
    assert list(sheet.values)[1:] == [
        (*HEADER, "Score", "verified"),
        (*ROW, "=1+1", None),
        (*ROW[:3], "=a<b", -3.5, "true"),
    ]
    assert (sheet["A1"].value, sheet["D4"].data_type, sheet["D4"].font.bold) == (
        "A title",
        "s",
        True,
    )
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(output) as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet1.xml"]
    assert read_facts(output) == [("Ada", "in", "Oslo"), ("Ada", "=a<b", "Oslo")]
    assert "did not read 1 other sheets" in caplog.text


def test_correction_of_merged_cell_is_rejected(tmp_path):
    (workbook := make_workbook()).active.merge_cells("D3:D4")
    workbook.save(path := tmp_path / "in.xlsx")
    with pytest.raises(InputError, match="cannot correct the merged cell D3"):
        correct_last_row(path, tmp_path / "out.xlsx", relation="left")
    correct_last_row(path, tmp_path / "out.csv", relation="left")
    assert read_facts(tmp_path / "out.csv") == [("Ada", "in", "Oslo"), ("Ada", "left", "Oslo")]
