import os

# Left alone, JAX takes most of the card in each test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
