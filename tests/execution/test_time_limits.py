"""Jobs that run past their time limit, willing to stop or not."""

import json

from tests.support.apps import app
from tests.support.faults import children, is_running, job


def test_a_job_that_can_be_interrupted_fails_and_its_process_stays(rig):
    worker = rig.worker()
    jobs = [job("LimitedPlain", "thread", "spin"), job("LimitedAsync", "task", "rest", "never")]
    for job_id in rig.send_all(jobs):
        assert rig.wait_until_dead(job_id).failure.type == "TimeLimitExceeded"

    rig.send("Async", "neighbour", "rest", "loop_is_free")
    rig.reached("neighbour", "start")
    blocker = rig.wait_until_dead(rig.send("LimitedAsync", "blocks the loop", "spin"))
    assert blocker.failure.message == "LimitedAsync ran past its time_limit of 0.3 s."
    rig.open("loop_is_free")
    rig.reached("neighbour", "end")
    assert rig.names("exhausted") == ["blocks the loop", "task", "thread"]
    assert "Recycling" not in worker.output


def test_full_concurrency_remains_when_more_jobs_are_stuck_than_there_are_threads(rig):
    worker = rig.worker("--threads", 2)
    actions = [("sleep", 1000), ("ignore_interrupts", "never"), ("sleep", 1000)]
    for job_id in rig.send_all([job("LimitedPlain", "stuck", *action) for action in actions]):
        assert "could not be interrupted" in rig.wait_until_dead(job_id).failure.message

    for pid in {row["pid"] for row in rig.steps("stuck", "start")}:
        rig.wait_for(lambda pid=pid: not is_running(pid), "the process to be recycled")
    rig.send_all([job("Plain", "later", "wait", "never") for _ in range(2)])
    assert {row["pid"] for row in rig.reached("later", "start", 2)} == {children(worker)[-1]}
    assert len(rig.steps("stuck", "start")) == 3


def test_a_stuck_thread_is_replaced_while_no_successor_can_start(rig):
    worker = rig.worker("--threads", 1)
    rig.open("broken_release")
    rig.wait_until_dead(rig.send("LimitedPlain", "stuck", "sleep", 1000))
    worker.wait_for_output("this release is broken")
    rig.send("Plain", "later")
    assert [row["pid"] for row in rig.reached("later", "end")] == children(worker)


def test_a_stuck_job_that_wakes_while_it_is_being_failed_is_not_lost(rig):
    rig.worker()
    job_id = rig.send("SlowToGiveUp", "late", "ignore_interrupts", "wake")
    rig.reached("late", "exhausted")
    rig.open("wake")
    rig.reached("late", "end")
    rig.send("Plain", "carries any ack")
    rig.reached("carries any ack", "end")
    rig.wait_for(lambda: rig.held() <= 1)
    rig.open("give_up")
    assert rig.wait_until_dead(job_id).failure.type == "TimeLimitExceeded"


def test_a_task_that_ignores_cancellation_fails_and_its_process_is_recycled(rig):
    worker = rig.worker()
    record = rig.wait_until_dead(rig.send("LimitedAsync", "deaf", "ignore_cancellation"))
    assert "ignored cancellation" in record.failure.message
    rig.wait_for(lambda: not is_running(children(worker)[0]), "the process to be recycled")
    assert rig.names("exhausted") == ["deaf"]


def test_a_call_that_blocks_the_loop_for_good_costs_its_neighbour_no_attempt(rig):
    worker = rig.worker("--unresponsive-after", 6)
    rig.send("OnceAsync", "neighbour", "rest", "go")
    rig.reached("neighbour", "start")
    record = rig.wait_until_dead(rig.send("LimitedAsync", "blocker", "sleep", 1000))
    assert "could not be interrupted" in record.failure.message

    rig.open("go")
    rig.wait_until_drained()
    assert [row["attempt"] for row in rig.steps("neighbour", "start")] == [1, 1]
    assert len(rig.dead()) == 1
    assert "unresponsive" in worker.output


SLOW_UPCAST = """
    class Old(CloudEvent):
        event_category, event_type, data_schema = "test", "old", {"type": "object"}
        version = int(os.environ.get("VERSION", 1))

        @classmethod
        def upcast(cls, data, version):
            while "pause" in data:
                time.sleep(data["pause"])
            return data

    class Plain(Subscriber):
        time_limit, retries = 0.3, 0

        def handle_event(self, event):
            record(handled=event.id)

    class Async(Plain):
        async def handle_event(self, event):
            record(handled=event.id)

    class Subscriptions(BaseSubscriptions):
        def register(self):
            self.store.subscribe(Plain, to=Old)
            self.store.subscribe(Async, to=Old, when=lambda event: event.data.get("pause", 0) < 1)

    EventStore.configure([Subscriptions], on_error=lambda error, job: record(error=type(error).__name__))
"""


def test_the_limit_covers_reading_an_event(project):
    project.write(app(SLOW_UPCAST))
    project.python("""
        EventStore.publish_group([Old(data={"pause": 0.01}), Old(data={}, id="next")])
        EventStore.publish(Old(data={"pause": 1000}))
    """)
    project.worker(env={"VERSION": "2"})
    project.wait_for_records(2, handled="next")
    project.wait_for_records(3, error="TimeLimitExceeded")
    project.wait_for(lambda: json.loads(project.ask("status", "--json").stdout)["dead"] == 3, "three deaths")


ENDS_AS_IT_IS_INTERRUPTED = """
import sys, threading, traceback

about_to_interrupt, handlers = threading.Event(), []

def wait_for_the_handler_to_return(event, arguments):
    # A thread's child processes are looked up just before it is interrupted.
    if event == "open" and handlers and str(arguments[0]).endswith("/children"):
        thread = handlers.pop()
        about_to_interrupt.set()
        while any(call.name == "perform" for call in traceback.extract_stack(sys._current_frames()[thread])):
            time.sleep(0.001)

sys.addaudithook(wait_for_the_handler_to_return)

class Limited(ApplicationWorker):
    time_limit = 0.3
    retries = 0

    def perform(self, name):
        record(name=name)
        if name == "late":
            handlers.append(threading.get_ident())
            about_to_interrupt.wait()

EventStore.configure([])
"""


def test_a_job_that_ends_as_it_is_interrupted_holds_up_no_other(project):
    project.write(app(ENDS_AS_IT_IS_INTERRUPTED))
    project.python("Limited.perform_async('late'); Limited.perform_async('next')")
    project.worker("--threads", 1)
    assert project.wait_for_records(1, name="next")[0]["pid"] == project.records(name="late")[0]["pid"]
