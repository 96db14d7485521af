"""Cases that test_gate_machine.py finds only in a long run, or does not model."""

import pytest

from tests.support.kit import CALL, Body, Header, RawJob, advance_clock, nack, set_limit, set_rate, share
from tests.support.storage import FAILURE, HOUR, add, job, open_lease, read, take


def suspect_that_keeps_its_turn(link):
    """Under a rate of one an hour. Returns a lease, the suspect, and the job behind it."""
    set_rate(link, "Worker", (1, HOUR))
    suspect, other = add(link, job(), job())
    lease = open_lease(link)
    assert list(take(lease)) == [suspect]
    lease.release("crashed")
    lease = open_lease(link)
    assert take(lease, idle=True) == {}
    advance_clock(link, HOUR)
    assert take(lease) == {}
    return lease, suspect, other


def test_a_suspect_counts_against_the_rate_from_when_it_is_handed_out(link):
    lease, suspect, other = suspect_that_keeps_its_turn(link)
    advance_clock(link, HOUR // 2)
    assert list(take(lease, idle=True)) == [suspect]
    advance_clock(link, HOUR // 2)
    assert take(lease) == {}
    advance_clock(link, HOUR // 2)
    assert list(take(lease)) == [other]


def test_a_suspect_that_kept_a_slot_obeys_a_limit_that_was_lowered_since(link):
    lease, suspect, other = suspect_that_keeps_its_turn(link)
    set_rate(link, "Worker", None)
    set_limit(link, "Worker", 2)
    assert list(take(lease)) == [other]
    set_limit(link, "Worker", 1)
    assert take(open_lease(link, "two"), idle=True) == {}
    assert take(lease, done=[other]) == {}
    assert list(take(lease, idle=True)) == [suspect]


def test_a_hand_back_takes_back_no_start_of_an_earlier_attempt(link):
    set_rate(link, "Worker", (1, HOUR))
    [id], lease = add(link, job()), open_lease(link)
    take(lease)
    nack(lease, id, [share("retry", 0, FAILURE)])
    set_rate(link, "Worker", None)
    set_limit(link, "Worker", 1)
    assert list(take(lease)) == [id]
    lease.hand_back([id])
    set_rate(link, "Worker", (1, HOUR))
    assert take(lease) == {}


def test_a_part_that_splits_from_an_ordered_job_waits_in_its_line(link):
    [id] = add(link, RawJob(Header("default", "Worker", CALL, ordering_key="key"), Body(b"{}")))
    lease = open_lease(link)
    take(lease)
    nack(lease, id, [share("keep"), share("retry", 0, FAILURE, Body(b"[]"))])
    assert take(lease) == {}
    assert [body for _, body in take(lease, done=[id]).values()] == [b"[]"]


@pytest.mark.parametrize("why", ["interrupted", "crashed", "expired"])
@pytest.mark.parametrize("state", ["retry", "dead"])
def test_a_stuck_job_takes_its_outcome_only_when_its_lease_ends(link, state, why):
    ticket = Header("default", "Worker", CALL, ordering_key="key")
    stuck, behind = add(link, RawJob(ticket, Body(b"{}")), RawJob(ticket, Body(b"{}")))
    lease = open_lease(link)
    take(lease)
    for _ in ("once", "again, as after a lost reply"):
        assert nack(lease, stuck, [share(state, HOUR, FAILURE)], still_runs=True)
    advance_clock(link, 2 * HOUR)
    other = open_lease(link, "two")
    assert take(other, idle=True) == {}

    lease.release(why)
    if state == "dead":
        assert list(take(other)) == [behind]
        assert read(link, "ZRANGE", "dead", 0, -1) == [stuck.encode()]
    else:
        assert take(other, idle=True) == {}
        advance_clock(link, HOUR)
        [(id, (retried, _))] = take(other).items()
        assert (id, retried.failures, retried.interruptions) == (stuck, 1, 0)
        other.release("interrupted")
        assert list(take(open_lease(link, "three"))) == [stuck]


def test_a_job_that_is_handed_back_to_a_deferred_worker_is_logged_as_deferred(link, caplog):
    caplog.set_level("INFO", "eventstore.job")
    taken, parked = add(link, job(), job())
    lease = open_lease(link)
    assert list(take(lease, want=1)) == [taken]
    lease.open({}, {"Worker": {"deferred_by": "lag"}})
    assert take(lease) == {}
    lease.hand_back([taken])
    assert [(each.job_id, each.job_deferred_by) for each in caplog.records] == [
        (parked, "lag"),
        (taken, "lag"),
    ]
