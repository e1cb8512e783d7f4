import csv
from functools import partial

from relabel_plugin.io.table import read_table


def test_long_cell_is_read_without_changing_the_field_size_limit(tmp_path, request):
    path, limit = tmp_path / "table.csv", 131_072  # Python's default
    request.addfinalizer(partial(csv.field_size_limit, csv.field_size_limit(limit)))
    path.write_text(f"name,type\n{'x' * (limit + 1)},city\n")
    [(_, row)] = read_table(path, ["name", "type"])
    assert (len(row["name"]), csv.field_size_limit()) == (limit + 1, limit)
