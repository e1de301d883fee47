"""Files as people save them give the same rows as a clean one, or a message that names the cause."""

import datetime
import io
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from probsurf.io.tables.reading import Reading
from probsurf.io.tables.rows import Column
from probsurf.io.tables.sql import workspace
from probsurf.io.tables.table import read_table

COLUMNS = [Column("dose", "any"), Column("día", "any"), Column("cured", "label"), Column("n", "count")]
CLEAN = "dose,día,cured,n,note\n0.5,2026-03-14,yes,10,a\n-1.25,2026-04-02,no,1200,b\n3,2026-11-30,yes,7,c\n"
EXPECTED = {
    "dose": [0.5, -1.25, 3],
    "día": np.array(["2026-03-14", "2026-04-02", "2026-11-30"], "datetime64[us]"),
    "cured": ["yes", "no", "yes"],
    "n": [10, 1200, 7],
}


@pytest.fixture
def read(tmp_path):
    def read(content, columns=COLUMNS, name="table [1].csv", **reading):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with workspace() as work:
            return read_table(tmp_path / name, columns, Reading(**reading), work)

    return read


def assert_clean(rows):
    for name, values in EXPECTED.items():
        np.testing.assert_array_equal(rows.values[name], values)


def dated(*dates):
    return (
        CLEAN.replace("2026-03-14", dates[0]).replace("2026-04-02", dates[1]).replace("2026-11-30", dates[2])
    )


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title rows": 'Trial 7, "dose" study\nsep=,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("a\n", "a\n\n,,,,\n  \n") + "\n,,,,\n",
    "padded cells": CLEAN.replace(",", " , "),
    "header's case": CLEAN.replace("dose,día", "DOSE,Día"),
    "labels' case": CLEAN.replace("yes,10", "YES,10").replace("no", "No"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "quotes": CLEAN.replace("1200,b", '"1,200","two\nlines, ""quoted"""'),
    "an inch mark": CLEAN.replace(",b", ',5" tall'),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("note,", "note"),
    "spaces in thousands, and a true minus": SEMICOLONS.replace("1200", "1\u202f200").replace("-1,", "−1,"),
    "day first": dated("14/03/2026", "02/04/2026", "30/11/2026"),
    "month first": dated("3/14/26", "4/2/26", "11/30/26"),
    "dotted dates": dated("14.03.2026", "2.4.2026", "30.11.2026"),
    "named months": dated("14 March 2026", '"Apr 2nd, 2026"', "30-Nov-26"),
    "times and zones": dated("2026-03-14T00:00:00Z", "2026-04-02 05:30+05:30", "30/11/2026 12:00 AM"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(read, form):
    assert_clean(read(FORMS[form]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


def test_parquet(read, tmp_path):
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "t.parquet")
    assert_clean(read(None, name="t.parquet"))
    pd.DataFrame(EXPECTED).assign(n=[1, None, 2]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="row 2: the column 'n' is empty"):
        read(None, name="t.parquet")


def workbook(*sheets, gap=False):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for name in sheets:
        sheet = book.create_sheet(name)
        for row in [["A title"], [], [None, *EXPECTED]]:
            sheet.append(row)
        for dose, day, cured, n in zip(*EXPECTED.values(), strict=True):
            sheet.append(
                [None, None if gap and n == 7 else dose, day.astype(datetime.datetime).date(), cured, n]
            )
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_workbooks(read):
    assert_clean(read(workbook("2025"), name="t.XLSX"))
    assert_clean(read(workbook("2025", "2026"), name="t.xlsx", sheet="2026"))
    with pytest.raises(ValueError, match="--sheet"):
        read(workbook("2025", "2026"), name="t.xlsx")
    with pytest.raises(ValueError, match="sheet '2025', row 6: the column 'dose' is empty"):
        read(workbook("2025", gap=True), name="t.xlsx")


@pytest.mark.parametrize(
    ("content", "message", "settled"),
    [
        (SEMICOLONS.replace("1200", "1.200"), r"line 3.*'1.200'.*--decimal", {"decimal": "comma"}),
        (CLEAN + "Total,,,1217,\n", "line 5.*marked as a total.*--last-row", {"last_row": "total"}),
        (CLEAN + ",,,1217,\n", "line 5.*sums.*--last-row", {"last_row": "total"}),
        (CLEAN + "4,2026-01-01,,3,d\n", "line 5.*'cured' is empty.*--drop-missing", {"drop_missing": True}),
        (
            "Title\n" + CLEAN + "\nNA,2026-01-01,no,3,d\n",
            "line 7.*'dose' has 'NA'.*--drop-missing",
            {"drop_missing": True},
        ),
    ],
)
def test_a_flag_settles_what_is_unclear(read, content, message, settled):
    with pytest.raises(ValueError, match=message):
        read(content)
    rows = read(content, **settled)
    assert_clean(rows)
    assert bool(rows.notes) == ("decimal" not in settled)


def test_ambiguous_dates(read):
    content = dated("03/04/2026", "05/06/2026", "01/01/2026")
    with pytest.raises(ValueError, match=r"line 2.*'03/04/2026'.*--dates"):
        read(content)
    assert [
        str(read(content, dates=order).values["día"][0])[:10] for order in ("day-first", "month-first")
    ] == ["2026-04-03", "2026-03-04"]


@pytest.mark.parametrize(
    "content", ["x;n\n1;950\n2;1.250\n", 'x,n\n1,950\n2,"1,250"\n', "x;n;other\n1;1.100;0,5\n2;1.250;7\n"]
)
def test_a_lone_mark_before_three_digits_is_never_guessed(read, content):
    with pytest.raises(ValueError, match="--decimal"):
        read(content, [Column("x", "any"), Column("n", "any")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("dose", "doses"), "no column 'dose'. The closest are 'doses'"),
        (CLEAN.replace("note", "n"), "2 columns named 'n'"),
        (CLEAN.replace("-1.25", "1.2.5"), "line 3: the column 'dose' has '1.2.5': it is not a number"),
        (CLEAN.replace("-1.25", "inf"), "line 3: the column 'dose' has 'inf'"),
        (CLEAN.replace("-1.25", "1,25"), "line 3: there are more cells"),
        (CLEAN.replace(",b", ',"b'), "line 3: a quotation mark"),
        (SEMICOLONS.replace("\n3;", "\n3.5;"), "line 4.*other decimal mark"),
        (dated("2026-03-14", "2026-02-30", "2026-11-30"), "line 3.*'2026-02-30'.*not a date"),
        (CLEAN.split("\n")[0], "no rows"),
        ("", "It is empty"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_late_fraction_is_not_rounded(read):
    assert read("x\n" + "1\n" * 50_000 + "2.6\n", [Column("x", "any")]).values["x"][-1] == 2.6


def test_times_of_day_are_hours_and_text_is_categories(read):
    rows = read(
        "at,site\n06:30,Évora\n1:15 PM,évora\n23:00:36,NA\n",
        [Column("at", "any"), Column("site", "any")],
        keep_na=True,
    )
    np.testing.assert_allclose(rows.values["at"], [6.5, 13.25, 23.01])
    assert rows.values["site"].tolist() == ["Évora", "Évora", "NA"]
    assert "taken as one" in rows.notes[-1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "a,1,20 b,2,20 Subtotal,3,40 c,5,20 d,6,20 Subtotal,11,40 Total,14,80",
            "line 4: this row is a total",
        ),
        ("a,1,20 b,2,20 Total,3,40 Source:", "line 4: this row is a total"),
        ("Total,3,40 a,1,20 b,2,20", "line 2: this row is a total"),
        ("1,1,20 2,2,20 x,y,n,note 3,5,20,a", "line 4"),
        ('1,",20 2,2,20 3,",20 4,3,20', "line 2: a lone quotation mark"),
        ("850,1,20 1.200,1,20 12.500,1,20", r"line 3.*'1.200'.*--decimal"),
        ("14/03/65,1,20 14/03/99,1,20", "line 2.*century"),
        ("24-03-14,1,20 24-04-01,1,20 24-05-30,1,20", "line 2.*year could come first"),
        ("AA,1,20 Aa,9,20 aa,19,20", "--keep-case"),
    ],
)
def test_rows_are_not_lost_doubled_or_misread(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read(
            "\n".join(["x,y,n", *rows.split()]), [Column("x", "any"), Column("n", "count")], drop_missing=True
        )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1 1.125 2", [1, 1.125, 2]),
        ("850 1.5 1.200", [850, 1.5, 1.2]),
        ("20231231 20240101", np.array(["2023-12-31", "2024-01-01"], "datetime64[us]")),
        ("20231231 20245501", [20231231, 20245501]),
        ("14-03-24 30-04-24", np.array(["2024-03-14", "2024-04-30"], "datetime64[us]")),
        ("a Total b c", ["a", "Total", "b", "c"]),
    ],
)
def test_what_only_resembles_a_fault_is_read(read, cells, expected):
    content = "x,n\n" + "".join(f"{cell},{7**k}\n" for k, cell in enumerate(cells.split()))
    np.testing.assert_array_equal(
        read(content, [Column("x", "any"), Column("n", "count")]).values["x"], expected
    )


def test_case_can_keep_labels_apart(read):
    for column, reading in (
        (Column("x", "any"), {"keep_case": True}),
        (Column("x", "label", ["AA", "Aa"]), {}),
    ):
        rows = read("x\nAA\nAa\n", [column], **reading)
        assert rows.values["x"].tolist() == ["AA", "Aa"]
        assert "taken as one" not in str(rows.notes)


def sheet_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_workbooks_typed_cells_have_one_reading(read, decimal):
    hours = [datetime.timedelta(hours=h) for h in (3, 30, 100.5)]
    columns = {
        "dose": [1.125, 3.375, 250],
        "mixed": [1.125, "7", 250],
        "wait": hours,
        "note": ["a\rb", "c", "d"],
    }
    content = sheet_of(list(columns), [], *zip(*columns.values(), strict=True))
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():  # XML keeps a carriage return only as an entity
            new.writestr(name, old.read(name).replace(b"a\rb", b"a&#13;b"))
    rows = read(file.getvalue(), [Column(name, "any") for name in columns], "t.xlsx", decimal=decimal)
    expected = columns | {
        "mixed": [1.125, 7, 250],
        "wait": [10_800, 108_000, 361_800],
        "note": ["a b", "c", "d"],
    }
    assert {name: values.tolist() for name, values in rows.values.items()} == expected


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
def test_error_cells_are_missing_and_named(read, name):
    table = [["dose", "cured"], [1, "yes"], ["#DIV/0!", "#REF!"], [2, "#VALUE!"], [3, "no"]]
    content = sheet_of(*table) if name == "t.xlsx" else "\n".join(f"{a},{b}" for a, b in table)
    columns = [Column("dose", "any"), Column("cured", "label")]
    with pytest.raises(ValueError, match="3: the column 'dose' has '#DIV/0!': it is an error cell"):
        read(content, columns, name)
    rows = read(content, columns, name, drop_missing=True, keep_na=True)
    assert rows.values["dose"].tolist() == [1, 3]
    assert "2 of 4 rows" in rows.notes[0]


def test_parquet_keeps_names_that_differ_in_case_and_counts_durations_in_seconds(read, tmp_path):
    columns = {"T": [1, 2], "t": [3, 4], "t_1": [5, 6]}
    waits = {unit: np.array([90, 100_000], "m8[s]").astype(f"m8[{unit}]") for unit in ("s", "ms", "ns")}
    pd.DataFrame(columns | waits).to_parquet(tmp_path / "t.parquet")
    rows = read(None, [Column(name, "any") for name in [*columns, *waits]], "t.parquet")
    expected = columns | {unit: [90, 100_000] for unit in waits}
    assert {name: values.tolist() for name, values in rows.values.items()} == expected


@pytest.mark.parametrize("content", ["code,n\n1_12,0.5\n11_2,2\n", "code;n\n1_12;0,5\n11_2;2\n"])
def test_codes_with_underscores_are_not_numbers(read, content):
    with pytest.raises(ValueError, match=r"'1_12': it is not a number.*--category"):
        read(content, [Column("code", "any")])
    assert read(content, [Column("code", "label")]).values["code"].tolist() == ["1_12", "11_2"]


@pytest.mark.parametrize(
    "time",
    [
        "2026-07-14 12:00 BST",
        "2026-07-14T12:00:00 AST",
        "14/07/2026 1:00 PM (IST)",
        "Mon Jul 01 12:00:00 BST 2024",
    ],
)
def test_a_zones_abbreviation_is_ambiguous(read, time):
    with pytest.raises(ValueError, match=r"line 2.*abbreviation is ambiguous"):
        read(f"when,n\n{time},1\n{time},2\n", [Column("when", "any")])


def test_each_row_has_its_own_zone(read):
    clocks = [
        "13:00 Europe/London",
        "12:00",
        "21:00:00 Asia/Tokyo",
        "12:00:00",
        "14:00 +02:00",
        "12:00 UTC",
        "12:00Z",
    ]
    rows = read("when,n\n" + "".join(f"2026-07-14 {clock},1\n" for clock in clocks), [Column("when", "any")])
    np.testing.assert_array_equal(rows.values["when"], np.datetime64("2026-07-14T12:00"))
    with pytest.raises(ValueError, match=r"line 3.*not a date"):
        read("when,n\n2026-07-14 12:00,1\n2026-07-14 12:00 Europe/Lundon,1\n", [Column("when", "any")])


@pytest.mark.parametrize("size", [70_000, 2_000_000])
def test_a_long_cell_in_an_unused_column(read, size):
    assert_clean(read(CLEAN.replace(",b\n", ',"' + "1," * size + '"\n')))


def test_a_column_of_durations_has_one_unit(read):
    cells = [["wait"], [datetime.time(1, 30)], [datetime.timedelta(hours=25)], ["PT25H30M00S"]]
    assert read(sheet_of(*cells), [Column("wait", "any")], "t.xlsx").values["wait"].tolist() == [
        5400,
        90_000,
        91_800,
    ]
    with pytest.raises(ValueError, match="row 5: the column 'wait' has durations"):
        read(sheet_of(*cells, ["2:00:00"]), [Column("wait", "any")], "t.xlsx")


@pytest.mark.parametrize(
    "time",
    [
        "2026-07-14 12:00 Europe/Lundon",
        "2026-07-14 12:00 Pacific Standard Time",
        "2026-07-14 12:00 (UTC)",
        "2026-07-14T12:00:00+02:00[Europe/Paris]",
        "2026-07-14 1:00 PM +01:00",
        "14/07/2026 12:00 +01:00",
        "Tue 14 Jul 2026 12:00:00 GMT",
        "2026-07-14 UTC",
    ],
)
def test_a_zone_that_cannot_be_read_is_named_as_the_cause(read, time):
    with pytest.raises(ValueError, match=r"line 2.*known time zone. Write it as in 2026"):
        read(f"when,n\n{time},1\n{time},2\n", [Column("when", "any")])


def test_a_bad_date_with_no_zone_does_not_blame_one(read):
    with pytest.raises(ValueError, match=r"line 3.*not a date like the others"):
        read("when,n\n14/02/2026 1:00 PM,1\n30/02/2026 1:00 PM,2\n", [Column("when", "any")])
