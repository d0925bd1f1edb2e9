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
BATCH = 20
MOST_CRASHES = 5
SECONDS_FOR_A_CASE = 300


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


def run_batch(name, seeds):
    results = []
    faulthandler.enable()
    for seed in seeds:
        faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True)
        outcome = run_case(seed, builder(name, seed))
        results.append((seed, outcome.verdict, outcome.kind(), outcome.compared))
    faulthandler.cancel_dump_traceback_later()
    return results


def run_all(name, seeds, jobs):
    """Yields each case's result. A case that kills its process is found by running it alone."""
    batches = collections.deque(seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH))
    suspects = collections.deque()
    context = multiprocessing.get_context("spawn")  # Drivers do not survive a fork.
    while batches or suspects:
        queue, workers = (suspects, 1) if suspects else (batches, jobs)
        with ProcessPoolExecutor(workers, context) as pool:
            try:
                for results in pool.map(functools.partial(run_batch, name), list(queue)):
                    queue.popleft()
                    yield from results
            except BrokenProcessPool:
                lost = queue.popleft()
                if queue is suspects:
                    yield lost[0], "crashed", "the process died, or took too long", 0
                else:
                    suspects.extend([seed] for seed in lost)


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
    parser.add_argument("--reduce", type=int, default=1500, help="attempts to shrink a failure")
    parser.add_argument("--refusals", action="store_true", help="also list why cases were refused")
    options = parser.parse_args()

    started = reported = time.monotonic()
    seeds = range(options.seed, options.seed + options.count)
    verdicts, kinds, elements = collections.Counter(), collections.defaultdict(list), 0
    for seed, verdict, kind, compared in run_all(options.target, seeds, options.jobs):
        verdicts[verdict] += 1
        kinds[verdict, kind].append(seed)
        elements += compared
        if verdicts["crashed"] == MOST_CRASHES:
            break
        if time.monotonic() - reported > 30:
            reported = time.monotonic()
            print(f"{verdicts.total()} of {options.count}: {dict(verdicts)}", flush=True)
    seconds = time.monotonic() - started
    print(f"{dict(verdicts)} in {seconds:.0f} s; {elements} elements compared")
    for (verdict, kind), found in sorted(kinds.items(), key=lambda item: -len(item[1])):
        if verdict in ("failed", "crashed") or (verdict == "refused" and options.refusals):
            print(f"{len(found):6} {verdict}: {kind} (seeds {str(found[:6])[1:-1]})", flush=True)
    for (verdict, _), found in kinds.items():
        if verdict == "failed" or (options.count == 1 and verdict != "crashed"):
            show(options.target, found[0], options.reduce if verdict != "passed" else 0)
    return 1 if verdicts["failed"] or verdicts["crashed"] else 0
