import sqlite3
from contextlib import closing

import pytest

from tests.chaos.bank.books import WRONG_CLOSINGS
from tests.chaos.bank.run import FAULTS, lose_jobs, run


@pytest.mark.timeout(300)
@pytest.mark.parametrize("on_mysql", [False, True], ids=["postgresql", "mysql"])
@pytest.mark.thorough
def test_the_books_balance_after_one_fault_of_each_kind(tmp_path, on_mysql):
    verdict = run(tmp_path, transfers=300, rounds=1, copies=1, mysql=on_mysql)
    assert verdict.passed, str(verdict)
    assert verdict.figures["transfers"] >= 300
    assert verdict.figures["payrolls"] > 0
    assert verdict.figures["jobs in Redis at its losses"] >= 10


@pytest.mark.timeout(300)
@pytest.mark.thorough
def test_without_the_copies_they_do_not(tmp_path):
    faults = {"lose both": lambda bank, chance: lose_jobs(bank, [], and_their_copies=True)}
    verdict = run(tmp_path, transfers=20, rounds=1, copies=1, faults=faults)
    assert verdict.violations["never credited"] and verdict.violations["accounts that do not balance"]


@pytest.mark.timeout(300)
@pytest.mark.thorough
def test_nor_without_the_inbox(tmp_path):
    faults = {"wipe Redis": FAULTS["wipe Redis"]}
    verdict = run(tmp_path, transfers=20, rounds=1, copies=1, inbox=False, faults=faults)
    assert {name for name, cases in verdict.violations.items() if cases} == {
        "credited twice",
        "accounts that do not balance",
    }


@pytest.mark.parametrize(
    ("closings", "violation"),
    [
        ("('may', 'success', 0)", None),
        ("('june', 'success', 0), ('may', 'success', 0)", "rolled back, yet closed"),
        ("('may', 'success', 0), ('may', 'success', 0)", "closed twice"),
        ("('may', 'success', 1)", "closed before all was paid"),
        ("('may', 'failure', 0)", "closed as a failure"),
        (None, "payrolls never closed"),
    ],
)
def test_the_books_name_a_wrong_closing(closings, violation):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(f"""
            CREATE TABLE transfers AS SELECT 'may' AS payroll;
            CREATE TABLE closings (payroll, callback, unpaid);
            {f"INSERT INTO closings VALUES {closings}" if closings else ""}
        """)
        found = [name for name, query in WRONG_CLOSINGS.items() if database.execute(query).fetchall()]
    assert found == ([violation] if violation else [])
