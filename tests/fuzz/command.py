"""Runs random programs against NumPy, and prints a small reproducer for each kind of failure."""

import argparse
import collections
import faulthandler
import functools
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import lanewise as lw
from fuzz.cases import reduce_case, run_case

SIMULATED = "simulated"
FAULTS = ("failed", "crashed")
MOST_CRASHES = 20


def simulated_target(seed):
    """The arguments of `lw.Target` for one that needs no device."""
    rng = random.Random(f"target {seed}")
    name = rng.choice(["cuda:sm_75", "cuda:sm_90a", "vulkan:baseline", "webgpu:baseline"])
    optional = {
        "vulkan:baseline": ["f16", "int64", "storage8", "storage16", "dot4", "subgroups"],
        "webgpu:baseline": ["f16", "dot4"],
    }
    enable = [each for each in optional.get(name, []) if rng.random() < 0.35]
    limits = {"subgroup_size": rng.choice([4, 8, 32, 64])} if "subgroups" in enable else {}
    if rng.random() < 0.1:
        limits |= {"grid_x": 5, "grid_yz": 4096}
    if rng.random() < 0.1:
        limits |= {"threads": rng.choice([24, 64, 128]), "shared_bytes": rng.choice([1024, 4096])}
    return {"name": name, "enable": enable, "limits": limits}


def target_for(name, seed):
    return simulated_target(seed) if name == SIMULATED else {"name": name}


def builder(name, seed):
    target = lw.Target(**target_for(name, seed))

    def build(schedule, arguments):
        kernel = lw.build(schedule, arguments, target)
        if name == "reference":
            return [kernel, kernel.simulate]
        return [kernel.simulate if target.device is None or name == SIMULATED else kernel]

    return build


def run_one(name, timeout, seed):
    faulthandler.enable()
    faulthandler.dump_traceback_later(timeout, exit=True)
    started = time.process_time()
    outcome = run_case(seed, builder(name, seed))
    faulthandler.cancel_dump_traceback_later()
    return seed, outcome.verdict, outcome.kind(), outcome.compared, time.process_time() - started


def run_all(options):
    """Yields each case's result. A case that kills its process is found by running it alone."""
    seeds = collections.deque(range(options.seed, options.seed + options.count))
    suspects = collections.deque()
    run = functools.partial(run_one, options.target, options.timeout)
    context = multiprocessing.get_context("spawn")  # Drivers do not survive a fork.
    while seeds or suspects:
        queue, workers = (suspects, 1) if suspects else (seeds, options.jobs)
        with ProcessPoolExecutor(workers, context) as pool:
            try:
                for result in pool.map(run, list(queue)):
                    queue.popleft()
                    yield result
            except BrokenProcessPool:
                if workers == 1:
                    yield queue.popleft(), "crashed", "the process died, or timed out", 0, 0
                else:
                    suspects.extend(queue.popleft() for _ in range(min(workers, len(queue))))


def show(name, seed, budget):
    outcome = reduce_case(seed, builder(name, seed), budget)
    arguments = ", ".join(f"{key}={value!r}" for key, value in target_for(name, seed).items())
    print(f"\n# --seed {seed} --count 1 --target {name}\ntarget = lw.Target({arguments})")
    print(f"{outcome.text}\n# {outcome.message or outcome.verdict}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--target",
        default=SIMULATED,
        help="as for lw.build; by default each program is simulated for a random target",
    )
    parser.add_argument("--timeout", type=int, default=120, help="seconds for one program")
    parser.add_argument("--reduce", type=int, default=1500, help="attempts to shrink a failure")
    parser.add_argument("--refusals", action="store_true", help="also list why cases were refused")
    options = parser.parse_args()

    started = reported = time.monotonic()
    times = {}
    verdicts, kinds, elements = collections.Counter(), collections.defaultdict(list), 0
    for seed, verdict, kind, compared, seconds in run_all(options):
        times[seed] = seconds
        verdicts[verdict] += 1
        if verdict in FAULTS and (verdict, kind) not in kinds:
            print(f"seed {seed} {verdict}: {kind}", flush=True)
        kinds[verdict, kind].append(seed)
        elements += compared
        if verdicts["crashed"] == MOST_CRASHES:
            break
        if time.monotonic() - reported > 30:
            reported = time.monotonic()
            print(f"{verdicts.total()} of {options.count}: {dict(verdicts)}", flush=True)
    seconds = time.monotonic() - started
    print(f"{dict(verdicts)} in {seconds:.0f} s; {elements} elements compared")
    slowest = sorted(times, key=times.get, reverse=True)[:5]
    print(f"CPU time: {sum(times.values()):.0f} s; most for the seeds", end=" ")
    print(", ".join(f"{seed} ({times[seed]:.1f} s)" for seed in slowest))
    for (verdict, kind), found in sorted(kinds.items(), key=lambda item: -len(item[1])):
        if verdict in FAULTS or (verdict == "refused" and options.refusals):
            print(f"{len(found):6} {verdict}: {kind} (seeds {str(found[:6])[1:-1]})", flush=True)
    for (verdict, _), found in kinds.items():
        if verdict == "failed" or (options.count == 1 and verdict != "crashed"):
            show(options.target, found[0], options.reduce if verdict != "passed" else 0)
    return 1 if verdicts["failed"] or verdicts["crashed"] else 0
