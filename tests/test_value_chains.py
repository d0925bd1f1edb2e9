"""Random chains of operations agree with the interpreter.

A narrow lane stays in whatever word its last operation left it, so each operation must be right on
every form that any other produces. The other tests of values give it loaded operands only.
"""

import operator
import random

import numpy as np
from support import cases
from support.targets import Target

import lanewise as lw
from lanewise._selftest import oracle
from lanewise._selftest.oracle import TYPES

LANES = 4
BINARY = [getattr(operator, name) for name in ("add", "sub", "mul", "and_", "or_", "xor")]
BINARY += [operator.lshift, operator.rshift, lw.minimum, lw.maximum]
FLOATS = [each for each in oracle.NARROW_FLOATS if each.name != "bfloat16"]


def random_value(rng, words, dtype, depth):
    """Four lanes of an integer type, made from the vectors of uint64 in `words`."""
    name = f"{dtype}x{LANES}"
    other = rng.choice(oracle.INTEGERS)

    def operand(of=dtype):
        return random_value(rng, words, of, depth - 1)

    def loaded():
        word = rng.choice(words)
        if dtype.bits >= 32:
            return word.astype(name)
        fields = word[0].reinterpret(f"{dtype}x{64 // dtype.bits}")
        start = rng.randrange(64 // dtype.bits - LANES + 1)
        return lw.vector(*(fields[start + lane] for lane in range(LANES)))

    def constant():
        return min(rng.choice([0, 1, 5, dtype.bits - 1, dtype.lowest, 2**64]), dtype.highest)

    def shuffled():
        sources = [operand(), operand()]
        return lw.vector(*(rng.choice(sources)[rng.randrange(LANES)] for _ in range(LANES)))

    def through_float():
        via = rng.choice(FLOATS)
        x = operand(TYPES[f"int{via.bits}"]).reinterpret(f"{via}x{LANES}")
        y = operand(other).astype(via.name, rng.random() < 0.5)
        step = rng.choice([lambda: x + y, lambda: abs(x) * y, lambda: lw.maximum(-x, y)])
        return step().astype(rng.choice([*FLOATS, TYPES["bfloat16"]]).name).astype(name)

    def reinterpreted():
        lanes = LANES * dtype.bits // other.bits
        if not 1 <= lanes <= 64:
            return operand()
        view = operand().reinterpret(cases.with_lanes(other.name, lanes))
        return rng.choice([operator.neg, operator.invert, abs])(view).reinterpret(name)

    def divided():
        divisor = operand() if dtype.bits < 64 and rng.random() < 0.5 else constant()
        return rng.choice([operator.floordiv, operator.mod])(operand(), divisor)

    def chosen():
        condition = operand(other) < operand(other)
        return lw.where(rng.choice([condition, condition[0]]), operand(), operand())

    steps = [
        lambda: rng.choice(BINARY)(operand(), operand()),
        lambda: rng.choice(BINARY)(operand(), constant()),
        lambda: operand(other).astype(name),
        lambda: operand(other).astype(name, saturate=True),
        lambda: rng.choice([lw.popcount, abs, operator.neg])(operand()),
        *[shuffled, through_float, reinterpreted, divided, chosen],
    ]
    return loaded() if depth == 0 else rng.choice(steps)()


def chains(seed, count):
    """Each makes the same expression whenever it is called."""

    def chain(number):
        def make(*words):
            rng = random.Random(f"{seed} {number}")
            return random_value(rng, words, rng.choice(oracle.INTEGERS), 3)

        return make

    return {f"chain {number}": chain(number) for number in range(count)}


def random_words(seed):
    rng = np.random.default_rng(seed)
    words = [TYPES["uint64"].random_codes(rng, 256) for _ in range(3)]
    return [words[0], words[1] & words[2] & np.uint64(0x8387838783878387)]


def test_random_chains_agree_with_the_interpreter(target, code_checks):
    operands, kernels = random_words(0), chains(0, 30)
    interpreter = Target("reference", code_checks, on_gpu=False)
    expected = cases.run(interpreter, TYPES["uint64"], operands, kernels, LANES)
    results = cases.run(target, TYPES["uint64"], operands, kernels, LANES)
    cases.check(results, operands, {name: codes for name, (_, codes) in expected.items()})
