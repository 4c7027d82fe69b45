import numpy as np
import pandas as pd
import pytest

from kinlasso._errors import DataWarning, InputError
from kinlasso._input.tables.transposed import open_transposed

pytestmark = pytest.mark.filterwarnings("error")

GENES = "Hugo_Symbol\tEntrez_Gene_Id\tT-01\tT-02\t3\nTP53\t7157\t1.5\t2\t3\nEGFR\t1956\t4\tNA\t6\n"
ROWS = "y,id,site\n30,3,b\n10,T-01,a\n20,T-02,a\n"
FEATURES = {"TP53": [1.5, 2, 3], "EGFR": [4, None, 6]}
JOINED = {"y": [10, 20, 30], "id": ["T-01", "T-02", "3"], "site": ["a", "a", "b"]} | FEATURES


@pytest.fixture
def opened(tmp_path):
    def write(genes=GENES, rows=ROWS, **options):
        (tmp_path / "genes.txt").write_text(genes)
        (tmp_path / "rows.csv").write_text(rows or "")
        return open_transposed(tmp_path / "genes.txt", rows and tmp_path / "rows.csv", **options)

    return write


def values(table):
    frame = table.read({name: "label" if name in table.row_names else "any" for name in table.columns})
    return frame.fill_nan(None).to_dict(as_series=False)


SAME = {
    "cBioPortal": GENES,
    "write.csv": '"","T.01","T.02","X3"\n"TP53",1.5,2,3\n"EGFR",4,NA,6\n',
    "GEO": '!Series_title\t"A 5" gel"\n\n'
    + '!Sample_title\t"a"\t"b"\t"c"\n' * 80
    + '!series_matrix_table_begin\n"ID_REF"\t"T-01"\t"T-02"\t"3"\n"TP53"\t1.5\t2\t3\n"EGFR"\t4\tnull\t6\n'
    + "!series_matrix_table_end\n",
    "row numbers": ",gene,about,T-01,T-02,3\n0,TP53,a b,1.5,2,3\n1,EGFR,c,4,,6\n",
    "decimal commas": "gene;T-01;T-02;3\nTP53;1,5;2;3\nEGFR;4;;6\n",
}


@pytest.mark.parametrize("genes", SAME.values(), ids=SAME)
def test_samples_are_matched_by_name_in_the_order_of_the_data(opened, genes):
    table = opened(genes)
    assert (values(table), table.row_names) == (JOINED, ("id",))
    assert table.place(2).endswith(("rows.csv, line 2, sample '3'", "rows.csv, line 2, sample 'X3'"))
    alone = values(opened(genes, None))
    assert len(alone.pop("sample")) == 3
    assert alone == FEATURES


def test_the_names_may_be_the_row_names_of_the_samples_table(opened):
    table = opened(rows='"","y"\n"3",30\n"T.02",20\n"T.01",10\n')
    assert values(table) == {"sample": ["T.01", "T.02", "3"], "y": [10, 20, 30]} | FEATURES


def test_samples_in_only_one_table_are_counted(opened):
    with pytest.warns(DataWarning) as caught:
        found = values(opened(rows=ROWS.replace("T-01", "T-09")))
    assert (found["y"], found["TP53"]) == ([20, 30], [2, 3])
    assert "1 sample ('T-09')" in str(caught[0].message)
    assert "1 sample ('T-01')" in str(caught[1].message)


def test_repeated_names_are_averaged_and_nameless_rows_left_out(opened):
    with (
        pytest.warns(DataWarning, match="1 row .* without a name"),
        pytest.warns(DataWarning, match="'EGFR'"),
    ):
        found = values(opened(GENES + "\t1\t9\t9\t9\nEGFR\t2\t6\t7\t-9\n", na=["-9"]))
    assert found == JOINED | {"EGFR": [5, 7, 6]}


REFUSED = {
    "no match": (GENES, "y,id\n1,a\n", "No column .* names of the samples"),
    "sample twice": (GENES, ROWS + "5,3,c\n", "line 5: sample '3' has a row already"),
    "two keys": (GENES, "id,pair\nT-01,T-02\nT-02,T-01\n", "'id' and 'pair'"),
    "clash": (GENES, ROWS.replace("site", "EGFR"), "'EGFR' names both"),
    "no gene names": ("T-01,T-02,3\n1.5,2,3\n", ROWS, "no names for its rows"),
    "no gene names, alone": ("T-01,T-02,3\n1.5,2,3\n", None, "no names for its rows"),
    "stray word": (GENES.replace("1.5", "low"), ROWS, "line 2: column 'T-01'.*'low'"),
}


@pytest.mark.parametrize(("genes", "rows", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_matched_is_refused(opened, genes, rows, message):
    with pytest.raises(InputError, match=message):
        opened(genes, rows)


def test_frames_from_pandas_with_the_names_in_their_index(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 3)), list("abcd"), ["g1", "g2", "g3"])
    X.T.to_parquet(tmp_path / "genes.parquet")
    pd.DataFrame({"y": [4, 3, 2, 1]}, list("dcba")).to_parquet(tmp_path / "rows.parquet")
    table = open_transposed(tmp_path / "genes.parquet", tmp_path / "rows.parquet")
    assert values(table) == {"sample": list("abcd"), "y": [1, 2, 3, 4]} | X.to_dict("list")
