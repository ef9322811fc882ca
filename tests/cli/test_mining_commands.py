import io
from pathlib import Path

import pandas as pd
import pytest

import spm

OLD = "old.tsv -s old.csv -l type -j 1"
VISITS = """user,time,page,plan
u1,2024-03-01 10:00,a,paid
u1,2024-03-01 10:30,b,paid
u2,2024-03-01 10:00,a,paid
u2,2024-03-01 12:00,b,paid
u3,2024-03-01 10:00,a,free
u3,2024-03-01 10:05,a,free
u3,2024-03-01 10:10,c,free
u4,2024-03-01 10:00,c,free
"""


@pytest.fixture
def run_table(run):
    Path("visits.csv").write_text(VISITS)
    return lambda line: pd.read_csv(io.StringIO(run(line).stdout), sep="\t")


def test_mine_sequences(run, run_table):
    assert run_table("mine clicks.txt --min-count 2")["pattern"].tolist() == [
        "(1)",
        "(2)",
        "(1)(2)",
    ]
    assert run("mine clicks.txt --min-support 1 --count").stdout == "3\n"
    assert run("mine clicks.txt --min-count 2 --kind closed -o closed.spmf").stdout == ""
    assert Path("closed.spmf").read_text() == "1 -1 2 -1 #SUP: 2\n"
    assert run("mine clicks.txt --min-count 1 --required-items 3,2 --count").stdout == "2\n"


def test_mine_events(run, run_table):
    Path("events.csv").write_text("user;date;page\nu;02/01/2024;a\nu;01/02/2024;b\n")
    line = "mine events.csv --top-k 1 --min-length 2"
    assert "--month-first" in run(line, 1).stderr
    assert run_table(f"{line} --day-first")["pattern"].tolist() == ["(a)(b)"]
    assert run_table(f"{line} --month-first")["pattern"].tolist() == ["(b)(a)"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--ends-with b", {"(a)(b)": 2}),
        ("--ends-with b --max-time-gap 1h", {"(a)(b)": 1}),
        ("--min-time-gap 90min", {"(a)(b)": 1}),
        ("--max-time-span 5min", {"(a)(a)": 1, "(a)(c)": 1}),
        ("--session-timeout 1h --required-items b", {"(a)(b)": 1}),
        ("--collapse-repeats --excluded-items b", {"(a)(c)": 1}),
    ],
)
def test_mine_with_constraints(run_table, options, expected):
    table = run_table(f"mine visits.csv --min-count 1 --min-length 2 {options}")
    assert dict(zip(table["pattern"], table["count"], strict=True)) == expected


def test_an_event_log_with_numeric_columns_is_not_a_matrix(run_table):
    Path("log.csv").write_text(
        "case:concept:name,concept:name,time:timestamp,cost\n1,7,2,50\n1,8,1,10\n2,8,1,5\n2,7,3,1\n"
    )
    assert run_table("mine log.csv --min-count 2 --min-length 2")["pattern"].tolist() == ["(8)(7)"]


def test_mine_rules(run_table):
    table = run_table("mine visits.csv --min-count 2 --rules")
    assert table[["antecedent", "consequent", "count"]].values.tolist() == [["(a)", "(b)", 2]]
    assert table.loc[0, ["confidence", "lift"]].tolist() == pytest.approx([2 / 3, 4 / 3])


def test_mine_to_parquet(run):
    run("mine clicks.txt --min-count 2 -o patterns.parquet")
    assert pd.read_parquet("patterns.parquet")["count"].tolist() == [2, 2, 2]


def test_mine_one_class_of_a_matrix(run_table):
    Path("genes.txt").write_text("G8\nG0\n")
    table = run_table(
        f"mine {OLD} --classes LOW --genes genes.txt --min-support 0.5 --min-length 2"
    )
    X, y = spm.read_cohort("old.tsv", "old.csv", "type")
    db = spm.SequenceDatabase.from_expression(X.loc[y == "low", ["G8", "G0"]])
    assert table["count"].tolist() == spm.mine(db, 0.5, min_length=2).counts.tolist()
    assert "(G8)(G0)" in table["pattern"].tolist()


@pytest.mark.parametrize("samples", ["", "-s plans.csv"])
def test_rank_events(run_table, samples):
    Path("plans.csv").write_text("id,plan\nu4,free\nu3,free\nu2,paid\nu1,paid\n")
    table = run_table(f"rank visits.csv {samples} -l plan -k 1")
    assert table[["class", "pattern", "score"]].values.tolist() == [
        ["free", "(c)", 1.0],
        ["paid", "(b)", 1.0],
    ]


@pytest.mark.parametrize("search", ["exact", "beam"])
def test_rank_a_matrix_with_p_values(run_table, search):
    table = run_table(f"rank {OLD} -k 1 --permutations 99 --search {search}")
    assert table["score"].tolist() == [1.0] * 3
    assert table["p_value"].tolist() == pytest.approx([0.03] * 3)


def test_advice_repeats_an_option_that_takes_several_columns(run):
    Path("log.csv").write_text("user,session,time,item\nu,1,1,a\nv,1,2,a\n")
    options = "--sample user --sample session"
    assert options in run("mine log.csv --min-count 2", status=1).stderr
    assert "(a)" in run(f"mine log.csv --min-count 2 {options}").stdout
