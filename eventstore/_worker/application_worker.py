"""The base class of every background job."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Protocol, cast

from eventstore import _current
from eventstore._broker.backoff import DEFAULT_RETRIES
from eventstore._broker.delivery import Call, Delivery, Unreadable
from eventstore._config.script import Script, script_of
from eventstore._policies import keys, organization
from eventstore._routing.names import own_queue
from eventstore._routing.router import Router
from eventstore._storage.records import CALL, MESSAGE, Ticket
from eventstore._support import json
from eventstore._support.catalog import Catalog
from eventstore._support.durations import Duration
from eventstore._support.lineage import Lineage, current_lineage
from eventstore._support.names import dotted_name
from eventstore._worker.attributes import check_attributes
from eventstore._worker.enqueuer import Enqueuer
from eventstore._worker.job import Job
from eventstore._worker.other_systems import advice_on, refuse_options
from eventstore.errors import ConfigurationError, ExceedLimitError, InvalidArguments

if TYPE_CHECKING:
    from dramatiq import Actor

P = ParamSpec("P")

# A function is typed loosely, since a type checker would bind a lambda on a class as a method.
_Rate = tuple[int, Duration]


class _Performs(Protocol[P]):
    def perform(self, *args: P.args, **kwargs: P.kwargs) -> object: ...


class _RoutedQueue:
    def __get__(self, worker: object, owner: type[ApplicationWorker]) -> str:
        try:
            router = _current.store()._router
        except ConfigurationError:
            router = Router()
        return router.route(owner).queue


class _DramatiqActor:
    def __get__(self, worker: object, owner: type[ApplicationWorker]) -> Actor[..., Any]:
        if not owner._is_concrete():
            raise AttributeError(f"{owner.__name__} is abstract, so it has no actor.")
        return _current.store()._actor_for(owner)


class ApplicationWorker:
    """A background job. Define `perform`, as a plain or an async method."""

    worker_name: ClassVar[str]
    previous_names: ClassVar[Sequence[str]] = ()
    urgency: ClassVar[str] = "low"
    feature_category: ClassVar[str | None] = None
    tags: ClassVar[Sequence[str]] = ()
    resource_boundary: ClassVar[str | None] = None
    has_external_dependencies: ClassVar[bool] = False
    queue: ClassVar[str] = cast(str, _RoutedQueue())
    queue_namespace: ClassVar[str | None] = None
    weight: ClassVar[int] = 1
    retries: ClassVar[int] = DEFAULT_RETRIES
    no_retry_on: ClassVar[Sequence[type[BaseException]] | type[BaseException]] = ()
    time_limit: ClassVar[Duration | None] = None
    max_interruptions: ClassVar[int] = 3
    idempotent: ClassVar[bool] = False
    version: ClassVar[int] = 0
    deduplicate: ClassVar[str | None] = None
    deduplicate_for: ClassVar[Duration | None] = None
    rerun_if_deduplicated: ClassVar[bool] = False
    concurrency_limit: ClassVar[int | Callable[..., int | None] | None] = None
    rate_limit: ClassVar[_Rate | Callable[..., _Rate | None] | None] = None
    defer_on: ClassVar[Sequence[Callable[[], object]]] = ()
    defer_by: ClassVar[Duration] = 5
    cron: ClassVar[str | None] = None
    cron_timezone: ClassVar[str | tzinfo] = "UTC"
    cron_overlap: ClassVar[bool] = False
    cross_organization: ClassVar[bool] = False
    retired: ClassVar[bool] = False
    inbox: ClassVar[bool] = False
    data_consistency: ClassVar[str] = "always"

    actor = _DramatiqActor()
    job: Job
    session: Any
    """With `inbox` or `data_consistency`: SQLAlchemy's `Session`, or if async, its `AsyncSession`."""

    _kind: ClassVar[str] = CALL
    _handler_name: ClassVar[str] = "perform"
    _signature: ClassVar[inspect.Signature]
    _is_ordered: ClassVar[bool] = False
    _is_cronjob: ClassVar[bool] = False
    _hooks: ClassVar[Sequence[str]] = (
        "perform",
        "retry_in",
        "retries_exhausted",
        "ordering_key",
        "deduplication_key",
    )
    _importable_module: ClassVar[str]
    # The script that it takes its name from, until that name has been checked.
    _unchecked_script: ClassVar[Script | None] = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        try:
            super().__init_subclass__(**kwargs)
        except TypeError:
            refuse_options(cls, f"The class statement of {cls.__name__}", kwargs)
            raise
        script = script_of(cls)
        cls._importable_module = script.module if script else cls.__module__
        cls._unchecked_script = None if "worker_name" in vars(cls) else script
        cls.worker_name = vars(cls).get("worker_name", dotted_name(cls))
        cls.previous_names = vars(cls).get("previous_names", ())
        if own_queue(cls) is None:
            cls.queue = vars(ApplicationWorker)["queue"]
        check_attributes(cls)
        cls._is_ordered = cls.ordering_key is not ApplicationWorker.ordering_key
        if cls._is_concrete():
            cls._signature = _handler_signature(cls)
            if cls.cron:
                _require_no_arguments(cls)
            if _current.bound:
                _current.bound._actor_for(cls)
            known_workers.add(cls)

    def perform(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def retry_in(self, attempt: int, error: BaseException) -> Duration | None:
        """The wait after attempt number `attempt` has failed. None keeps the default."""
        return None

    def retries_exhausted(self, error: BaseException) -> Any:
        """Called when a failure sends the job to the dead set."""

    def ordering_key(self, *args: Any, **kwargs: Any) -> object:
        """Given the handler's arguments. Jobs with one key run one at a time, in order. None is no key."""
        return None

    def deduplication_key(self, *args: Any, **kwargs: Any) -> object:
        """Given the handler's arguments. A job is a duplicate of another with its key. None is no key."""
        return keys.default_deduplication_key(type(self), args, kwargs)

    @property
    def job_version(self) -> int:
        return self.job.version

    @classmethod
    def set(
        cls: type[_Performs[P]], *, session: object = None, using: str | None = None, outbox: bool = True
    ) -> Enqueuer[P]:
        """Names the transaction to queue in, as `EventStore.publish` does. `outbox=False` queues at once."""
        return Enqueuer(cls, session, using, outbox)

    @classmethod
    def perform_async(cls: type[_Performs[P]], /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Queues a job, and returns its id."""
        return _enqueuer(cls).perform_async(*args, **kwargs)

    @classmethod
    def perform_in(cls: type[_Performs[P]], delay: Duration, /, *args: P.args, **kwargs: P.kwargs) -> str:
        return _enqueuer(cls).perform_in(delay, *args, **kwargs)

    @classmethod
    def perform_at(cls: type[_Performs[P]], when: datetime, /, *args: P.args, **kwargs: P.kwargs) -> str:
        return _enqueuer(cls).perform_at(when, *args, **kwargs)

    @classmethod
    def bulk_perform_async(cls, arguments: Iterable[Sequence[Any]], /) -> list[str]:
        """Queues one job for each tuple of arguments. All are checked before any is sent."""
        return _enqueuer(cls).bulk_perform_async(arguments)

    @classmethod
    async def aenqueue(cls: type[_Performs[P]], /, *args: P.args, **kwargs: P.kwargs) -> str:
        """`perform_async` for async code."""
        return await _enqueuer(cls).aenqueue(*args, **kwargs)

    @classmethod
    def _is_concrete(cls) -> bool:
        if cls.retired:
            return True  # It needs no handler.
        handler = getattr(cls, cls._handler_name)
        return not getattr(handler, "__module__", "").startswith("eventstore._") and not inspect.isabstract(
            cls
        )

    @classmethod
    def _is_async(cls) -> bool:
        return inspect.iscoroutinefunction(getattr(cls, cls._handler_name))

    @classmethod
    def _require_known_name(cls) -> None:
        """A job under a name that no worker process has would be held until it died."""
        if cls._unchecked_script is None or _current.harness:
            return
        if doubt := cls._unchecked_script.doubt():
            raise ConfigurationError(f"{cls.__name__} cannot be queued: it {doubt} Or set its worker_name.")
        cls._unchecked_script = None

    @classmethod
    def _encode(cls, args: Sequence[Any], kwargs: dict[str, Any]) -> bytes:
        cls._require_known_name()
        parts = {}
        for root, value in (("args", list(args)), ("kwargs", kwargs)):
            try:
                parts[root] = json.round_trip(value, convert=False)[1]
            except json.NotJson as error:
                kind = ExceedLimitError if isinstance(error, json.TooLarge) else InvalidArguments
                raise kind(f"{cls.__name__}: {error.at(root)}") from None
        return json.encode(Call(parts["args"], parts["kwargs"], current_lineage.get()))

    @classmethod
    def _keyed(cls, ticket: Ticket, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Ticket:
        return keys.with_keys(cls, ticket, args, kwargs) if cls._is_ordered or cls.deduplicate else ticket

    @classmethod
    def _check_organization(cls, args: Sequence[Any]) -> None:
        organization.check_job(cls)

    @classmethod
    def _read(cls, delivery: Delivery, index: int) -> tuple[tuple[Any, ...], Lineage | None]:
        """The handler's arguments, and what its effects inherit. Raises `Unreadable`."""
        ticket = delivery.ticket
        if ticket.version > cls.version:
            raise Unreadable(f"The job has version {ticket.version}, and {cls.__name__} has {cls.version}.")
        if ticket.kind != cls._kind and ticket.kind != MESSAGE:
            raise Unreadable(f"The job is for another kind of worker than {cls.__name__} now is.")
        return cls._read_arguments(delivery, index)

    @classmethod
    def _read_arguments(cls, delivery: Delivery, index: int) -> tuple[tuple[Any, ...], Lineage | None]:
        if mismatch := cls._mismatch(delivery.args, delivery.kwargs):
            raise Unreadable(f"The arguments do not fit {mismatch.removesuffix('.')}.")
        return delivery.args, delivery.lineage

    @classmethod
    def _mismatch(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
        try:
            cls._signature.bind(*args, **kwargs)
        except TypeError as error:
            names = cls._signature.parameters
            advice = advice_on(name for name in kwargs if name not in names)
            return f"{cls.__name__}.{cls._handler_name}({', '.join(names)}): {error}{advice and f'.{advice}'}"
        return None

    @classmethod
    def _obstacles(cls, delivery: Delivery) -> list[str | None]:
        return [None] if cls.retired else [cls._obstacle(delivery, index) for index in range(delivery.size)]

    @classmethod
    def _obstacle(cls, delivery: Delivery, index: int) -> str | None:
        try:
            cls._read(delivery, index)
        except Unreadable as error:
            return str(error)
        return None

    def _begin(self) -> None:
        """Called before each run of the handler, once `self.job` has its arguments."""


def _enqueuer(cls: Any) -> Enqueuer[...]:
    return Enqueuer(cls)


def _handler_signature(cls: type[ApplicationWorker]) -> inspect.Signature:
    handler = getattr(cls, cls._handler_name)
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise ConfigurationError(
            f"{cls.__name__}.{cls._handler_name} has a yield, so calling it runs nothing."
        )
    signature = inspect.signature(handler)
    if isinstance(inspect.getattr_static(cls, cls._handler_name), staticmethod | classmethod):
        return signature
    parameters = list(signature.parameters.values())
    takes_anything = parameters and parameters[0].kind is inspect.Parameter.VAR_POSITIONAL
    return signature if takes_anything else signature.replace(parameters=parameters[1:])


def _require_no_arguments(cls: type[ApplicationWorker]) -> None:
    try:
        cls._signature.bind()
    except TypeError:
        raise ConfigurationError(
            f"{cls.__name__} sets cron, so its {cls._handler_name} is called with no arguments. "
            "Use a CronjobWorker whose perform needs none."
        ) from None


known_workers: Catalog[ApplicationWorker] = Catalog(
    lambda cls: (cls.worker_name, *cls.previous_names),
    noun="worker name",
    fix="Give each its own worker_name.",
)
