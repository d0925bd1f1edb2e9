"""One generator for tests' data. It starts anew for each test, so their order does not matter."""

import numpy as np

RNG = np.random.default_rng(0)


def restart():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state
