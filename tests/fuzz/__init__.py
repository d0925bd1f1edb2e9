"""Random definitions with random schedules, checked against NumPy.

    PYTHONPATH=tests python -m fuzz --count 100000 --jobs 16

A case is Python text. `definitions` and `schedules` write it, `model` runs it on NumPy, `cases`
runs it on Lanewise and compares, and `choices` shrinks one that fails. `products` makes and runs
the cases of `--products`.
"""
