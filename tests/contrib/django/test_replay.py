def test_a_replay_reads_the_inbox(site):
    site.python("EventStore.publish(Paid.of('once'))", migrate=True)
    site.start("worker", "--processes", "1")
    site.project.wait_for(lambda: len(site.noted()) == 2)
    replayed = site.manage("eventstore", "replay", "--to", "Book", "--yes")
    assert replayed.stdout.endswith("Its inbox skips 1.\n")
