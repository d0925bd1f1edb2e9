"""Builds one random case, runs it, and compares it with the model."""

import re
from dataclasses import dataclass

import numpy as np

import lanewise as lw
from fuzz.choices import Choices, shrink
from fuzz.definitions import Definition
from fuzz.model import Model, random_data, working_type
from fuzz.schedules import Schedule

# What a definition may be refused for: chance makes a few indices that are never inside.
CERTAINLY_OUTSIDE = re.compile(r"out of bounds|outside")
STEP = re.compile(r"^[^#]*\bs[.[]")
STRAY_ACCESS = re.compile(r"^(Failed check|Access out of bounds in .*: it (reads|writes))")


class WrongValue(Exception):
    pass


@dataclass
class Outcome:
    verdict: str
    """One of passed, refused, failed, and empty: it ran, but nothing could be compared."""
    text: str
    message: str = ""
    compared: int = 0
    """How many elements had a promised value."""

    def kind(self):
        """What stays the same while a failure is reduced."""
        return re.sub(r"[\w.]*\d[\w.]*", "#", self.message)[:44]


def stand_in(rng, tensor):
    """Other values, which a kernel must replace."""
    data = random_data(rng, tensor.dtype, tensor.data.shape)
    return type(tensor)(tensor.dtype, data, tensor.flags).array()


def compare(name, tensor, array):
    got = array.astype(working_type(tensor.dtype)).reshape(tensor.data.shape)
    promised = tensor.flags == 0
    wrong = promised & (got != tensor.data) & ~((got != got) & (tensor.data != tensor.data))
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0])
        place = ", ".join(map(str, at if got.shape[-1] > 1 else at[:-1]))
        raise WrongValue(
            f"the result differs from NumPy's in {wrong.sum()} of {wrong.size} elements: "
            f"{name}[{place}] is {got[at]}, not {tensor.data[at]}"
        )
    return int(promised.sum())


def call(run, definition, seed, numbers):
    """Returns the number of elements that were compared."""
    model = Model(seed, numbers)
    values = {"lw": model}
    exec("\n".join(definition.lines), values)
    rng = np.random.default_rng(seed)
    arrays = {
        each: values[each.name].array()
        if each.kind == "input"
        else stand_in(rng, values[each.name])
        for each in definition.arguments
    }
    try:
        run(*arrays.values(), *(numbers[name] for name in definition.scalars))
    except lw.SimulationError as error:
        if model.has_strays and STRAY_ACCESS.search(str(error)):
            return 0
        raise
    return sum(
        compare(output.name, values[output.name], arrays[definition.storage(output)])
        for output in definition.outputs
    )


def may_be_refused(error, is_scheduled):
    if isinstance(error, lw.DefinitionError):
        return bool(CERTAINLY_OUTSIDE.search(str(error)))
    if is_scheduled:
        return isinstance(error, lw.ScheduleError | lw.TargetError)
    # Default schedules must fit every target, unless a single stage reads too many tensors.
    return isinstance(error, lw.TargetError) and "buffers in one launch" in str(error)


def try_case(choices, build):
    """`build(schedule, arguments)` returns the functions that run the kernel."""
    definition = Definition(choices)
    lines = list(definition.lines)
    names = {"lw": lw}
    compared = 0
    try:
        exec("\n".join(lines), names)
        Schedule(choices, definition, names, lines)
        arguments = [each.name for each in definition.arguments] + definition.scalars
        lines.append(f"kernel = lw.build(s, [{', '.join(arguments)}], target)")
        runs = build(names["s"], [names[name] for name in arguments])
        for numbers in definition.calls[: 1 + (definition.calls[0] != definition.calls[1])]:
            lines.append(f"# called with {numbers}")
            with np.errstate(all="ignore"):
                compared += sum(call(run, definition, choices.seed, numbers) for run in runs)
    except Exception as error:
        refused = may_be_refused(error, is_scheduled=any(STEP.search(line) for line in lines))
        message = f"{type(error).__name__}: {error}"
        return Outcome("refused" if refused else "failed", "\n".join(lines), message)
    return Outcome("passed" if compared else "empty", "\n".join(lines), compared=compared)


def reduce_case(seed, trial, budget=1500):
    """The outcome of a small case that fails as this seed's does. `trial(choices)` runs one."""
    choices = Choices(seed)
    first = trial(choices)

    def attempt(recorded):
        replayed = Choices(seed, recorded)
        outcome = trial(replayed)
        same = (outcome.verdict, outcome.kind()) == (first.verdict, first.kind())
        return replayed.drawn if same else None

    return trial(Choices(seed, shrink(choices.drawn, attempt, budget)))
