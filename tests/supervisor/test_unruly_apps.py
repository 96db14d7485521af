"""Shutdown, logs and the number of processes, whatever the application does."""

import signal

import psutil
import pytest

from tests.support.apps import app
from tests.support.faults import is_running

WAITING = """
    class Waiting(ApplicationWorker):
        def perform(self, gate):
            record(step="start", gate=gate)
            wait_until_open(gate)
            record(step="end", gate=gate)
"""

HOOKS = """
    import atexit, dramatiq, sys, threading
    from dramatiq.brokers.redis import RedisBroker

    loops = []

    class Job(ApplicationWorker):
        async def perform(self):
            loops.append(asyncio.get_running_loop())
            record(step="job")

    class Hooks(dramatiq.Middleware):
        async def after_worker_boot(self, broker, worker):
            record(step="boot")

        async def before_worker_shutdown(self, broker, worker):
            await asyncio.sleep(float(os.environ["HOOK_SECONDS"]))
            record(step="before", same_loop=loops == [asyncio.get_running_loop()])

        async def after_worker_shutdown(self, broker, worker):
            record(step="after")

    threading.Thread(target=time.sleep, args=[600]).start()
    atexit.register(lambda: loops and record(step="atexit"))
    broker = RedisBroker(url=os.environ["EVENTSTORE_URL"]) if "STOCK" in os.environ else None
    EventStore.configure([], broker=broker, middleware=[Hooks()])
"""
QUEUE_A_JOB = "Job.perform_async(); os._exit(0)"


@pytest.mark.parametrize(
    "env", [{"HOOK_SECONDS": "2.5"}, {"HOOK_SECONDS": "0", "STOCK": "1"}], ids=["ours", "stock"]
)
def test_shutdown_hooks_are_awaited_to_their_end_and_a_stray_thread_is_not(project, env):
    project.write(app(HOOKS))
    project.python(QUEUE_A_JOB, env=env)
    worker = project.worker("--shutdown-timeout", 600, env=env)
    project.wait_for_records(1, step="job")
    assert worker.stop() == 0
    assert [row["step"] for row in project.records()][2:] == ["before", "after", "atexit"]
    assert project.records(step="boot")
    assert project.records(same_loop=True)


def test_exit_handlers_run_when_a_job_on_the_stock_broker_is_cut_off(project):
    project.write(app(WAITING + HOOKS + "    loops.append(None)"))
    env = {"HOOK_SECONDS": "0", "STOCK": "1"}
    project.python("Waiting.perform_async('never'); os._exit(0)", env=env)
    worker = project.worker("--shutdown-timeout", 1, env=env)
    project.wait_for_records(1, step="start")
    worker.stop()
    [started] = project.records(step="start")
    assert project.records(step="atexit", pid=started["pid"])


def test_a_hook_that_never_ends_does_not_hold_up_a_shutdown(project):
    project.write(app(HOOKS))
    worker = project.worker("--shutdown-timeout", 0, env={"HOOK_SECONDS": "600"})
    assert worker.stop() == 0
    assert not project.records(step="before")


def test_an_async_hook_around_jobs_is_refused(project):
    project.write(app(HOOKS.replace("after_worker_boot", "before_process_message").replace("600", "0")))
    assert "Hooks.before_process_message is async" in project.cli("worker", check=False).stderr


def test_what_an_app_does_to_signals_and_logging_changes_nothing(project):
    unruly = """
    import dramatiq, logging.config, signal, sys

    def take_over():
        logging.config.dictConfig({"version": 1})
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, lambda *_: sys.exit(3))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])

    class Library(dramatiq.Middleware):
        def after_worker_boot(self, broker, worker):
            take_over()

    EventStore.configure([], middleware=[Library()])
    logging.getLogger().addHandler(logging.NullHandler())
    take_over()
    os.chdir("/")
    """
    project.write(app(WAITING + unruly))
    project.python("Waiting.perform_async('first'), Waiting.perform_async('second')")
    worker = project.worker("--max-jobs", 1)
    project.wait_for_records(2, step="start")
    for process in worker.family():
        process.send_signal(signal.SIGPIPE)
        process.send_signal(signal.SIGTERM)
    worker.wait_for_output("Stopping")
    project.open("first")
    project.open("second")
    assert worker.process.wait(30) == 0
    assert (len(project.records(step="end")), worker.output.count('"job_status":"done"')) == (2, 2)
    assert "died" not in worker.output


def test_a_stop_during_the_import_is_not_lost_to_a_handler_of_the_app(project):
    slow = """
    import signal
    signal.signal(signal.SIGTERM, lambda *_: record(step="swallowed"))
    record(step="importing")
    wait_until_open("go")
    EventStore.configure([])
    """
    project.write(app(slow))
    worker = project.start("eventstore", "worker")
    project.wait_for_records(1, step="importing")
    worker.process.terminate()
    project.wait_for_records(1, step="swallowed")
    project.open("go")
    assert worker.process.wait(30) == 0


def test_recycling_amid_long_jobs_at_most_doubles_the_processes_and_other_jobs_go_on(project):
    project.write(app(WAITING + "    EventStore.configure([])"))
    project.python("for _ in range(4): Waiting.perform_async('go')")
    worker = project.worker("--max-jobs", 1, "--stuck-after", 1)
    started = project.wait_for_records(4, step="start")
    assert len({row["pid"] for row in started}) <= 2
    supervisor = psutil.Process(worker.process.pid)
    assert len(supervisor.children()) <= 2

    project.open("go")
    project.wait_for(lambda: not any(is_running(row["pid"]) for row in started), "them to leave")
    project.python("Waiting.perform_async('go')")
    project.wait_for_records(5, step="end")
    project.wait_for(lambda: len(supervisor.children()) == 1, "one process to remain")
