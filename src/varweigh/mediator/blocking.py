"""Blocking wrappers of the asynchronous mediator."""

import asyncio
import inspect
import logging
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from varweigh.mediator.configuration.config import ConfigLike
from varweigh.mediator.core import Mediator
from varweigh.mediator.inputs.loading import Inputs
from varweigh.mediator.results.result import Result


def run_blocking[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` to completion, even where an event loop is running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    return asyncio.run(coroutine)


def _run_in_thread[T](coroutine: Coroutine[Any, Any, T]) -> T:
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(loop.run_until_complete, task).result()
            finally:
                # Interrupting a notebook cell must also cancel the requests.
                loop.call_soon_threadsafe(task.cancel)
    finally:
        loop.close()


def build_mediator(config: ConfigLike, keywords: dict[str, Any]) -> Mediator:
    """Create a `Mediator`, removing its parameters from `keywords` in place."""
    parameter_names = keywords.keys() & inspect.signature(Mediator).parameters.keys()
    return Mediator(config, **{name: keywords.pop(name) for name in parameter_names})


def rank(inputs: Inputs = (), *, config: ConfigLike = None, **options: Any) -> Result:
    """Rank variants. Takes the keywords of both `Mediator` and `Mediator.rank`.

    >>> rank("rs12628193", example=True, ld=0.8).table["rsid"][0]
    'rs874100'
    """
    result = run_blocking(build_mediator(config, options).rank(inputs, **options))
    # Without these warnings, a partial ranking would look complete in a notebook.
    for warning in result.warnings:
        logging.getLogger("varweigh").warning("%s", warning)
    return result
