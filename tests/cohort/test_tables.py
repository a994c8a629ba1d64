"""Tables as people, Windows and spreadsheets save them."""

import csv
import gzip
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prognosa.cohort.tables import delimited, delimited_sheet
from prognosa.cohort.tables.cells import categories, column_key, is_missing
from prognosa.cohort.tables.files import read_table
from prognosa.cohort.tables.matrix import read_matrix
from prognosa.cohort.tables.numbers import parse_numbers
from prognosa.support.output import write_csv


@pytest.fixture
def blocks_of(monkeypatch):
    """Read small files as large ones are read, in blocks of this many characters."""
    monkeypatch.setattr(delimited_sheet, "SMALL_FILE_BYTES", 0)
    return lambda size: monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", size)


def text_of(frame, **options):
    return frame.to_csv(index=False, **options)


def below_header(frame, line):
    return text_of(frame).replace("\n", f"\n{line}\n", 1)


SAVED_AS = {
    "byte-order mark": lambda f: "\N{ZERO WIDTH NO-BREAK SPACE}" + text_of(f, lineterminator="\r\n"),
    "old Mac lines": lambda f: text_of(f, lineterminator="\r"),
    "tabs": lambda f: text_of(f, sep="\t"),
    "semicolons": lambda f: "sep=;\n" + text_of(f, sep=";"),
    "decimal commas": lambda f: text_of(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text_of(f, decimal=","),
    "all quoted": lambda f: text_of(f, quoting=csv.QUOTE_ALL),
    "R": lambda f: f.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "spaces": lambda f: text_of(f).replace(",", " , "),
    "title": lambda f: 'The "X" study, 2020\n,,\nExported,Monday\n\n' + text_of(f),
    "comments": lambda f: "#patient_id,about\n" + text_of(f),
    "header as a comment": lambda f: "# " + text_of(f),
    "empty rows": lambda f: below_header(f, ",,\n  \n") + ",,,\n\n",
    "trailing separator": lambda f: text_of(f).replace("\n", ",\n"),
    "capitals": lambda f: text_of(f).upper(),
    "names as words": lambda f: text_of(f.rename(columns=lambda name: name.replace("_", " ").title())),
    "columns reversed": lambda f: text_of(f[f.columns[::-1]]),
    "total": lambda f: text_of(f) + "Total" + ",9" * (f.shape[1] - 1),
    "footnote": lambda f: text_of(f) + "Source: the registry",
    "two exports joined": lambda f: text_of(f[:20]) + text_of(f[20:]),
    "code fence": lambda f: f"```csv\n{text_of(f)}```",
}


def contents(cohort):
    tables = {
        (name, column_key(column)): [str(cell).lower() for cell in cells]
        for name, modality in cohort.modalities.items()
        for column, cells in modality.table.to_frame().items()
    }
    return cohort.ids.tolist(), cohort.outcome.months.tolist(), cohort.outcome.event.tolist(), tables


@pytest.mark.parametrize("table", ["clinical", "outcomes", "expression"])
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_resaved_table_gives_the_clean_result(study, request, table, saved_as):
    clean = contents(study.read())
    study.files[f"{table}.csv"] = SAVED_AS[saved_as](getattr(study, table))
    assert contents(study.read()) == clean
    request.getfixturevalue("blocks_of")(700)
    assert contents(study.read()) == clean


def write_workbook(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Ask Kim"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)


FORMATS = {
    "CSV.GZ": lambda frame, path: path.write_bytes(gzip.compress(text_of(frame).encode())),
    "xlsx": write_workbook,
    "parquet": lambda frame, path: frame.set_index("patient_id").to_parquet(path),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_cohort(study, suffix):
    clean = contents(study.read())
    for table, section in (("clinical", "clinical"), ("outcomes", "outcome"), ("expression", "expression")):
        FORMATS[suffix](getattr(study, table), study.folder / f"{table}.{suffix}")
        study.keys[section]["file"] = f'"{table}.{suffix}"'
    assert contents(study.read()) == clean


@pytest.mark.parametrize("sparse", [False, True])
def test_anndata(study, sparse):
    anndata = pytest.importorskip("anndata")
    from scipy.sparse import csr_matrix

    clean = contents(study.read())
    stored = anndata.AnnData(study.expression.set_index("patient_id") * 0)
    values = study.expression.iloc[:, 1:].to_numpy()
    stored.layers["log"] = csr_matrix(values) if sparse else values
    with anndata.settings.override(allow_write_nullable_strings=True):
        stored.write_h5ad(study.folder / "rna.h5ad")
    study.keys["expression"] |= {"file": '"rna.h5ad"', "layer": '"log"'}
    assert contents(study.read()) == clean


def test_a_workbook_with_several_tables_needs_its_sheet_named(study):
    clean = contents(study.read())
    with pd.ExcelWriter(study.folder / "all.xlsx") as book:
        study.outcomes.to_excel(book, sheet_name="Follow up", index=False)
        study.clinical.to_excel(book, sheet_name="Baseline", index=False)
    study.keys["clinical"]["file"] = '"all.xlsx"'
    assert "tables on several sheets: Follow up, Baseline" in study.refusal()
    study.keys["clinical"]["sheet"] = '"baseline"'
    assert contents(study.read()) == clean


@pytest.mark.parametrize("corner", ["gene", "", "patient_id", "sample", None])
def test_genes_as_rows(study, corner):
    clean = contents(study.read())
    turned = study.expression.set_index("patient_id").T
    study.files["expression.csv"] = turned.to_csv(sep="\t", index_label=False if corner is None else corner)
    assert contents(study.read()) == clean


@pytest.mark.parametrize("turned", [False, True])
def test_one_patients_expression_alone_is_read_the_right_way_round(study, turned):
    one = study.expression[:1].set_index("patient_id").iloc[:, 2:]
    study.files["expression.csv"] = (one.T if turned else one).to_csv(index_label="")
    study.keys = {"expression": study.keys["expression"]}
    cohort = study.read(outcomes=False)
    assert cohort.ids.tolist() == ["001"]
    np.testing.assert_allclose(cohort.modalities["expression"].table.numbers, one, rtol=1e-6)


def test_an_unclear_orientation_is_asked_for(study):
    study.files["expression.csv"] = ",a,b\nc,1,2\nd,3,4\n"
    study.keys = {"expression": study.keys["expression"]}
    assert 'set genes = "rows"' in study.refusal()
    study.keys["expression"]["genes"] = '"rows"'
    assert study.read().ids.tolist() == ["a", "b"]


def test_gene_symbols_are_repaired_averaged_or_left_out(study):
    study.files["expression.csv"] = (
        "Hugo_Symbol,Entrez_Gene_Id,001,002,Remarks\n2-Sep,4735,1,2,odd\nA,1,1,NA,\nA,1,3,5,\n1-Mar,2,0,0,\n,9,0,0,\n"
    )
    table = study.read().modalities["expression"].table
    assert table.columns == ("SEPT2", "A")
    assert table.numbers.tolist() == [[1, 2], [2, 5]]


def test_a_matrix_without_names_for_its_rows_is_refused(study):
    study.files["expression.csv"] = text_of(study.expression.set_index("patient_id").T)
    assert "has no column that names its rows" in study.refusal()


@pytest.mark.parametrize(
    "code", ["", "NA", "n/a", "[Not Available]", "'--", "#DIV/0!", "-", "Unknown", "NaN"]
)
def test_codes_for_missing(study, code):
    for table, column in (
        ("clinical", "age"),
        ("clinical", "sex"),
        ("expression", "G1"),
        ("expression", "G2"),
    ):
        study.set(table, 3, column, code)
    clinical, expression = (modality.table.to_frame() for modality in study.read().modalities.values())
    assert clinical.columns[clinical.isna().any()].tolist() == ["age", "sex"]
    assert expression.isna().sum().sum() == 2
    assert clinical["age"].dtype == float


def test_words_that_only_resemble_missing_are_kept():
    assert categories(["V600E", "-"]).tolist() == ["V600E", "-"]
    assert categories(["Negative", "-"]).tolist() == ["Negative", None]
    assert categories(["None", "chemo", "+", "-"]).tolist() == ["None", "chemo", "+", "-"]


def test_spellings_of_one_category_are_united():
    cells = ["Café", "Café", "CAFÉ.", "Cafe\N{COMBINING ACUTE ACCENT}\N{NO-BREAK SPACE}"]
    assert set(categories(cells)) == {"Café"}


def test_a_row_of_units_is_left_out(study):
    clean = contents(study.read())
    study.files["clinical.csv"] = below_header(study.clinical, ",years,cm,-,,")
    assert contents(study.read()) == clean


@pytest.mark.parametrize(
    ("thousands", "decimal"), [(",", "."), (".", ","), ("\N{NARROW NO-BREAK SPACE}", ",")]
)
def test_thousands_separators_follow_the_tables_decimal_mark(study, thousands, decimal):
    clean = contents(study.read())
    study.clinical["platelets"] = [
        f"{count:,}".replace(",", thousands) for count in study.clinical["platelets"]
    ]
    study.files["clinical.csv"] = text_of(study.clinical, sep=";", decimal=decimal)
    assert contents(study.read()) == clean


@pytest.mark.parametrize(("written", "decimal"), [("1,250", "."), ("1.250", ",")])
def test_a_number_that_could_be_a_thousand_times_larger_is_refused_until_the_mark_is_set(
    study, written, decimal
):
    study.outcomes["time"] = [written] + ["900"] * 39
    study.files["outcomes.csv"] = text_of(study.outcomes, sep=";")
    assert f'line 2 (patient 001), time: in "{written}" the mark could' in study.refusal()
    study.keys["outcome"]["decimal"] = f'"{decimal}"'
    assert study.read().outcome.months[0] == 1250


@pytest.mark.parametrize("layout", ["({})", "{}-", "${}"])
def test_dressed_numbers_never_become_categories_unasked(study, layout):
    study.clinical["tumour_size"] = study.clinical["tumour_size"].map(layout.format)
    assert "line 2 (patient 001), tumour_size" in study.refusal()
    study.keys["clinical"]["categorical"] = '["tumour_size"]'
    assert "tumour_size" in study.read().modalities["clinical"].table.text


@pytest.mark.parametrize(
    "codes", [["1", "2", "3", "3a"], ["0", "1+", "2+", "0"], [f"81{n}0/3" for n in range(8)]]
)
def test_codes_with_digits_are_categories(study, codes):
    study.clinical["code"] = (codes * 10)[:40]
    assert study.read().modalities["clinical"].table.text["code"][:4].tolist() == codes[:4]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("\n003,", "\n003,1,"), r"line 4 \(003\) has \d+ cells"),
        (lambda text: text.replace("\n003,", '\n003,"'), "line 4 opens a quotation mark"),
        (lambda text: text.replace("\n003,", "\n,"), "line 4 has no patient_id"),
        (lambda text: text.encode("utf-16"), "not text in the UTF-8 encoding"),
        (lambda text: text.replace("003", "é").encode("cp1252"), 'Save it as "CSV UTF-8"'),
        (lambda text: text.partition("\n")[0], "has a header but no"),
        (lambda text: "", "is empty"),
    ],
)
@pytest.mark.parametrize("table", ["clinical", "expression"])
def test_damage_gets_a_message(study, table, damage, message):
    study.files[f"{table}.csv"] = damage(text_of(getattr(study, table)))
    assert re.search(f"{table}.csv.*{message}", study.refusal())


def test_a_quoted_decimal_comma_does_not_spill_into_a_blank_neighbour(study):
    study.files["expression.csv"] = 'patient_id,A,B\n001,"1,5",\n'
    np.testing.assert_array_equal(study.read().modalities["expression"].table.numbers, [[1.5, np.nan]])


def test_two_stray_quotation_marks_do_not_swallow_the_patients_between(study):
    study.clinical["note"] = ["x", "OPENbig", "x", "x", "5CLOSE"] + ["x"] * 35
    study.files["clinical.csv"] = text_of(study.clinical).replace("OPEN", '"').replace("CLOSE", '"')
    assert "line 3 opens a quotation mark" in study.refusal()


def test_a_matrix_cut_short_is_refused(study):
    study.files["expression.csv"] = text_of(study.expression)[:-40]
    assert "line 41 (040) has" in study.refusal()


def test_two_different_columns_of_one_name_are_refused(study):
    study.clinical = study.clinical.rename(columns={"platelets": "age"})
    assert 'has 2 columns named "age"' in study.refusal()


finite = st.floats(-1e9, 1e9).map(lambda number: round(number, 2))
words = st.text("abé=+@;,\t\"'| \n", max_size=8).map(
    lambda text: f"={text}x" if len(text) % 2 else f"w{text}x"
)


@given(st.lists(finite, min_size=1, max_size=20), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_convention_read_back(numbers, marks):
    cells = [f"{number:,.2f}".translate(str.maketrans(",.", marks)) for number in numbers]
    assert parse_numbers(cells).values.tolist() == numbers


@given(st.lists(st.tuples(words, finite), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_what_pandas_writes_reads_back(tmp_path_factory, rows, separator):
    frame = pd.DataFrame(rows, columns=["word", "number"]).rename_axis("patient_id").reset_index()
    path = tmp_path_factory.mktemp("written") / "written.csv"
    for write in (lambda: frame.to_csv(path, index=False, sep=separator), lambda: write_csv(frame, path)):
        path.unlink(missing_ok=True)
        write()
        sheet = read_table(path, ["patient_id"])
        assert sheet.numbers("number").values.tolist() == frame["number"].tolist()
        assert sheet.text("word").tolist() == [" ".join(word.split()) for word in frame["word"]]
        assert not any(map(is_missing, sheet.cells("word")))


@given(
    st.integers(1, 6).flatmap(
        lambda width: st.lists(st.lists(finite | st.none(), min_size=width, max_size=width), min_size=1)
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ",")]),
    st.sampled_from(["", "NA", "null"]),
)
def test_a_matrix_with_blanks_reads_back(tmp_path_factory, rows, marks, blank):
    frame = pd.DataFrame(rows, dtype=float).add_prefix("G").rename_axis("patient_id")
    path = tmp_path_factory.getbasetemp() / "matrix.csv"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], na_rep=blank)
    np.testing.assert_array_equal(read_matrix(path, "patient_id").values, frame.to_numpy(np.float32))


PROSE = ["Adenocarcinoma.\nSize 2 cm, margins clear.", 'A 5" mass,\n\n#2, "left"\n', "", "P9, 3 of 4\nP2, N0"]


@pytest.mark.parametrize("block", [1, 70, 2**22])
@pytest.mark.parametrize("columns", [["patient_id", "text"], ["text", "patient_id", "size"]])
@pytest.mark.parametrize(("separator", "line_end"), [(",", "\n"), ("\t", "\r\n"), (";", "\n")])
def test_quoted_cells_of_several_lines(tmp_path, blocks_of, block, columns, separator, line_end):
    blocks_of(block)
    ids = [f"P{row // 2}" for row in range(100)]
    frame = pd.DataFrame({"patient_id": ids, "text": PROSE * 25, "size": np.arange(100) + 0.0625})[columns]
    frame.to_csv(tmp_path / "t.csv", index=False, sep=separator, lineterminator=line_end)
    sheet = read_table(tmp_path / "t.csv", ["patient_id"])
    for name in columns:
        assert list(sheet.cells(name)) == frame[name].astype(str).tolist()
    assert list(sheet.lines[:5]) == [2, 4, 8, 9, 11]


def test_a_very_long_report_is_one_cell(tmp_path):
    report = "No tumour seen, 0 of 12 nodes.\n" * 20_000
    pd.DataFrame({"patient_id": ["P1"], "text": [report]}).to_csv(tmp_path / "t.csv", index=False)
    assert list(read_table(tmp_path / "t.csv", ["patient_id"]).cells("text")) == [report]


@pytest.mark.parametrize("late", ["about 60", "", "Unknown", " 7.5"])
def test_a_long_file_keeps_its_cells_as_written_whatever_comes_late(tmp_path, blocks_of, late):
    blocks_of(200)
    cells = [f"{row}.1000" for row in range(99)] + [late]
    rows = "".join(f"{row}.10,{cell},{row}.5000\n" + ",,\n" * (row == 50) for row, cell in enumerate(cells))
    (tmp_path / "t.csv").write_text("patient_id,a,b\n" + rows)
    sheet = read_table(tmp_path / "t.csv", ["patient_id"])
    assert [cell.strip() for cell in sheet.cells("a")] == [cell.strip() for cell in cells]
    assert sheet.cells("patient_id")[1] == "1.10"
    np.testing.assert_array_equal(sheet.numbers("a").values, pd.to_numeric(cells, errors="coerce"))
    np.testing.assert_array_equal(sheet.numbers("b").values, np.arange(100) + 0.5)
    assert sheet.where(99) == "t.csv, line 102"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"patient_id,a\n1,2\n"), "is compressed with gzip"),
        (b"PK\x03\x04\x14\x00\xff", "is a workbook or a zip archive"),
        (b"$FL2@(#) IBM SPSS \xff", "is an SPSS file"),
        (b"<!DOCTYPE html>\n<title>Sign in</title>", "is a web page"),
        (b'[{"patient_id": 1, "a": 2}]', "is JSON"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "is a Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_under_a_tables_name_is_named(study, content, cause):
    study.files["clinical.csv"] = content
    assert f"clinical.csv {cause}" in study.refusal()


@pytest.mark.parametrize(("name", "fix"), [("c.xls", "end its name in .csv"), ("c.csv.gz", "take .gz off")])
def test_plain_text_under_another_formats_name_is_named(study, name, fix):
    study.files[name] = text_of(study.clinical)
    study.keys["clinical"]["file"] = f'"{name}"'
    assert fix in study.refusal()


@pytest.mark.parametrize("block", [1, 5000, 2**22])
@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), ("\t", ","), (";", ",")])
def test_wide_lines_read_as_pandas_wrote_them(tmp_path, blocks_of, block, separator, decimal):
    blocks_of(block)
    random = np.random.default_rng(0)
    values = np.where(random.random((12, 300)) < 0.1, np.nan, random.normal(size=(12, 300)).round(5))
    values[3], values[5, [0, -1]] = np.nan, np.nan
    ids = [f"P{row}" for row in range(10)] + [f"a{separator}b", "two\nlines"]
    frame = pd.DataFrame(values, pd.Index(ids, name="patient_id")).add_prefix("G")
    frame.to_csv(path := tmp_path / "t.csv", sep=separator, decimal=decimal)
    matrix, sheet = read_matrix(path, "patient_id"), read_table(path, ["patient_id"])
    np.testing.assert_array_equal(matrix.values, values.astype(np.float32))
    np.testing.assert_array_equal(np.transpose([sheet.numbers(name).values for name in frame]), values)
    assert (list(sheet.cells("patient_id")), list(matrix.lines)) == (ids, list(range(2, 14)))
