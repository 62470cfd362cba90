"""Background jobs, each with its own thread and event loop, and the queues that limit them."""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from varweigh.errors import LimitError, VarweighError
from varweigh.mediator.progress import Progress, ProgressTask
from varweigh.service.errors import CapacityError, JobCancelledError, NotFoundError
from varweigh.service.models import JobState, ResponseModel, SourceProgress
from varweigh.service.settings import Limits

_MAX_FINISHED_JOBS = 200
_DOUBLE_CLICK_SECONDS = 3
_log = logging.getLogger("varweigh")


@dataclass
class _LimitedProgress(Progress):
    """Enforces `max_keys`. Every lookup starts a task, so regions, proxies and queries count."""

    max_keys: int = 0

    def start_task(self, source: str, has_request_cost: bool, key_count: int) -> ProgressTask:
        if key_count > self.max_keys:
            raise LimitError(
                f"The request has {key_count:,} alleles; the limit here is {self.max_keys:,}. "
                "Submit fewer, or use the command line."
            )
        return super().start_task(source, has_request_cost, key_count)


@dataclass(frozen=True)
class Submission:
    """Who started a job, and with which input. Equal submissions of one request are repeats."""

    owner: str | None = None
    title: str = ""
    upload_name: str | None = None
    file_digests: tuple[str, ...] = ()


class Job:
    def __init__(
        self, request: BaseModel, parent_id: str | None, submission: Submission, max_keys: int
    ) -> None:
        self.id = secrets.token_hex(16)
        self.request, self.parent_id, self.submission = request, parent_id, submission
        self._start_time = time.monotonic()
        self.progress = _LimitedProgress(max_keys=max_keys)
        self.response: ResponseModel | None = None
        """None for a ranking, whose result is stored under the job's id."""
        self.error: VarweighError | None = None
        self.queue_position: int | None = None
        """The number of waiting jobs before this one, or None if it is not waiting."""
        self.is_finished = False
        self.has_personal_input: bool | None = None
        """Whether a ranking's input may be personal data. None until it has been parsed."""
        self._is_committed = False
        self._lock = threading.Lock()
        self._interrupt: Callable[[], object] = lambda: None

    def is_repeat_of(self, other: Job) -> bool:
        """Return whether one browser submitted `other` again, at once or while it runs."""
        is_recent = self._start_time - other._start_time < _DOUBLE_CLICK_SECONDS
        return (
            self.submission.owner is not None
            and (self.submission, self.parent_id) == (other.submission, other.parent_id)
            and self.request == other.request
            and not other.error
            and (is_recent or not other.is_finished)
        )

    def get_state(self) -> JobState:
        error_state = "cancelled" if isinstance(self.error, JobCancelledError) else "failed"
        active_state = "running" if self.queue_position is None else "waiting"
        sources = [
            SourceProgress(
                source=name,
                done=counts.done,
                total=counts.total,
                seconds_left=counts.remaining_seconds,
            )
            for name, counts in sorted(self.progress.sources.copy().items())
        ]
        return JobState(
            id=self.id,
            state=error_state if self.error else "done" if self.is_finished else active_state,
            ahead=self.queue_position or 0,
            sources=sources,
            error=self.error and str(self.error),
            result=f"/api/jobs/{self.id}/result",
        )

    async def wait(self, timeout: float) -> None:
        """Wait until the job finishes or fails, for at most `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not (self.is_finished or self.error) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def cancel(self) -> None:
        """Stop requests immediately. A computation runs to its next `await` and is discarded."""
        with self._lock:
            if not (self._is_committed or self.error):
                self.error = JobCancelledError("The job was cancelled, and nothing was stored.")
                with suppress(RuntimeError):  # The event loop has just closed.
                    self._interrupt()

    def commit(self) -> None:
        """Make the job uncancellable, or raise its error if it has already been cancelled."""
        with self._lock:
            if self.error:
                raise self.error
            self._is_committed = True

    def run(self, function: JobFunction) -> None:
        try:
            asyncio.run(self._execute(function))
        except asyncio.CancelledError:
            pass
        except VarweighError as error:
            # Copy the error, since its traceback would keep the job's stack frames in memory.
            self.error = self.error or type(error)(*error.args)
        except BaseException:  # A panic in a compiled library is not an Exception.
            _log.exception("A job failed")
            self.error = VarweighError("Internal error in varweigh. See the server's log.")
        finally:
            self._interrupt, self.is_finished = lambda: None, True

    async def _execute(self, function: JobFunction) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(function(self))
        self._interrupt = lambda: loop.call_soon_threadsafe(task.cancel)
        self.response = await task
        self.commit()


JobFunction = Callable[[Job], Coroutine[Any, Any, ResponseModel | None]]


class JobScheduler:
    """Runs jobs with one queue per size class, so that a large job never delays a small one."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._jobs: dict[str, Job] = {}
        self._queues: dict[str, list[Job]] = {size_class: [] for size_class in limits.running}
        self._condition = threading.Condition()

    def start(
        self,
        function: JobFunction,
        request: BaseModel,
        parent_id: str | None = None,
        submission: Submission | None = None,
    ) -> Job:
        """Run `function` as a new job, or return the job that this one would repeat."""
        job = Job(request, parent_id, submission or Submission(), self._limits.alleles)
        with self._condition:
            if original := next(filter(job.is_repeat_of, self._jobs.values()), None):
                return original
            finished_jobs = [other for other in self._jobs.values() if other.is_finished]
            for other in finished_jobs[:-_MAX_FINISHED_JOBS]:
                del self._jobs[other.id]
            self._jobs[job.id] = job
        threading.Thread(target=job.run, args=(function,), name="varweigh-job", daemon=True).start()
        return job

    def find(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def list_unfinished(self, owner: str) -> list[Job]:
        """Return the waiting and running jobs of `owner`, newest first."""
        with self._condition:
            jobs = [job for job in reversed(self._jobs.values()) if job.submission.owner == owner]
        return [job for job in jobs if not (job.is_finished or job.error)]

    def discard(self, job_id: str) -> None:
        with self._condition:
            self._jobs.pop(job_id, None)

    def __getitem__(self, job_id: str) -> Job:
        if job := self.find(job_id):
            return job
        raise NotFoundError(
            f"There is no job '{job_id[:40]}'. The server retains the last {_MAX_FINISHED_JOBS} "
            "finished jobs, until it stops."
        )

    def cancel(self, job: Job) -> None:
        job.cancel()
        with self._condition:
            self._condition.notify_all()

    def close(self) -> None:
        for job in list(self._jobs.values()):
            self.cancel(job)

    @contextmanager
    def acquire_slot(self, job: Job, size_class: str) -> Iterator[None]:
        """Block the job's thread until the queue of `size_class` has a free slot, then hold it."""
        queue, slot_count = self._queues[size_class], self._limits.running[size_class]
        with self._condition:
            if len(queue) >= slot_count + self._limits.waiting[size_class]:
                raise CapacityError(
                    f"The queue for {size_class} jobs is full: {slot_count} can run and "
                    f"{self._limits.waiting[size_class]} can wait. Try again when one has ended."
                )
            queue.append(job)
            while not job.error and (position := queue.index(job) - slot_count) >= 0:
                job.queue_position = position
                self._condition.wait()
            job.queue_position = None
        try:
            if job.error:
                raise job.error
            yield
        finally:
            with self._condition:
                queue.remove(job)
                self._condition.notify_all()
