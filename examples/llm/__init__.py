"""A Llama-architecture language model that runs on nothing but Lanewise kernels."""
