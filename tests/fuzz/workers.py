"""Processes that take one case at a time, so that a crash or a hang is blamed on the right one."""

import faulthandler
import multiprocessing
import multiprocessing.connection
import signal

# For the clock of CPU time and that of the wall: the timer, and the signal that it sends.
CLOCKS = {"cpu": (signal.ITIMER_PROF, signal.SIGPROF), "wall": (signal.ITIMER_REAL, signal.SIGALRM)}


def serve(pipe, function, clock, seconds):
    timer, alarm = CLOCKS[clock]
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    faulthandler.register(alarm, chain=True)
    while True:
        item = pipe.recv()
        signal.setitimer(timer, seconds)
        result = function(item)
        signal.setitimer(timer, 0)
        pipe.send(result)


def run_each(function, items, jobs, clock, seconds):
    """Yields each item with its result, or with the text "crashed" or "timed out"."""
    context = multiprocessing.get_context("spawn")  # Drivers do not survive a fork.
    items, processes, busy = iter(items), {}, {}

    def start():
        pipe, far_end = context.Pipe()
        processes[pipe] = context.Process(target=serve, args=(far_end, function, clock, seconds))
        processes[pipe].start()
        far_end.close()
        return pipe

    try:
        idle = [start() for _ in range(jobs)]
        while True:
            for pipe, item in zip(idle, items, strict=False):
                pipe.send(item)
                busy[pipe] = item
            if not busy:
                return
            idle = []
            for pipe in multiprocessing.connection.wait(busy):
                try:
                    result = pipe.recv()
                    idle.append(pipe)
                except (EOFError, ConnectionResetError):
                    processes[pipe].join()
                    is_late = processes[pipe].exitcode == -CLOCKS[clock][1]
                    result = "timed out" if is_late else "crashed"
                    idle.append(start())
                yield busy.pop(pipe), result
    finally:
        for process in processes.values():
            process.kill()
