"""Runs a measurement in a process of its own, so that none is helped or hurt by another."""

import multiprocessing
import signal
import subprocess
from contextlib import contextmanager, suppress

from .data import Skipped


def isolated(measure, *arguments):
    """All that a generator yields in a new process, until it ends or passes its `limit`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_relay, args=(sender, measure, arguments))
    process.start()
    sender.close()
    results = []
    with suppress(EOFError):
        while True:
            results.append(receiver.recv())
    process.join()
    if process.exitcode not in (0, -signal.SIGPROF):
        raise RuntimeError(f"{measure.__name__}{arguments} failed with status {process.exitcode}.")
    if results and isinstance(results[-1], Skipped):
        raise results[-1]
    return results


def _relay(sender, measure, arguments):
    try:
        for result in measure(*arguments):
            sender.send(result)
    except subprocess.TimeoutExpired:
        pass
    except Skipped as reason:
        sender.send(reason)
    except ModuleNotFoundError as error:
        sender.send(Skipped(f"{error.name} is not installed"))


@contextmanager
def limit(seconds):
    """End this process if the block takes more CPU time, even inside compiled code."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
