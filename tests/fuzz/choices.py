"""Random decisions that can be replayed, and made simpler while a failure lasts."""

import random


class Choices:
    """One list of numbers for each named part of a case. Zero always picks the simplest thing.

    Parts keep an edit to one stage from changing the decisions for the next.
    """

    def __init__(self, seed, recorded=None):
        self.seed = seed
        self.drawn = {}
        self._recorded = recorded
        self._random = random.Random(seed)
        self._part = None

    def enter(self, part):
        self._part = part
        self.drawn.setdefault(part, [])

    def _draw(self, count, fresh):
        drawn = self.drawn[self._part]
        if self._recorded is None:
            number = fresh()
        else:
            recorded = self._recorded.get(self._part, [])
            number = min(recorded[len(drawn)], count - 1) if len(drawn) < len(recorded) else 0
        drawn.append(number)
        return number

    def below(self, count):
        return self._draw(count, lambda: self._random.randrange(count))

    def chance(self, probability):
        return self._draw(2, lambda: int(self._random.random() < probability)) == 1

    def pick(self, options):
        return options[self.below(len(options))]

    def weighted(self, weights):
        """A key of `weights`, among those whose weight is not zero."""
        keys = [key for key, weight in weights.items() if weight]
        odds = [weights[key] for key in keys]
        return keys[self._draw(len(keys), lambda: self._random.choices(range(len(keys)), odds)[0])]

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in range(len(left))]


def _edits(numbers, at):
    if any(numbers[at:]):
        yield numbers[:at]
        for length in (8, 3, 2, 1):
            yield numbers[:at] + numbers[at + length :]
    for smaller in sorted({0, numbers[at] // 2, numbers[at] - 1} - {-1, numbers[at]}):
        yield [*numbers[:at], smaller, *numbers[at + 1 :]]


def shrink(drawn, attempt, budget):
    """Simpler decisions than `drawn` that still fail.

    `attempt(recorded)` returns the decisions that the case really drew if it fails in the same way,
    and otherwise None. It is called at most `budget` times.
    """

    def weight(parts):
        numbers = [number for part in parts.values() for number in part]
        return len(numbers) + sum(map(bool, numbers)), sum(numbers)

    before = None
    while before != drawn:
        before = drawn
        for part in before:
            at = 0
            while at < len(drawn.get(part, ())):
                for edited in _edits(drawn[part], at):
                    if budget == 0:
                        return drawn
                    budget -= 1
                    result = attempt({**drawn, part: edited})
                    if result is not None and weight(result) < weight(drawn):
                        drawn = result
                        break
                else:
                    at += 1
    return drawn
