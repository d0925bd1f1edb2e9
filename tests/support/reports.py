"""What tests read from a kernel's report."""

import re


def launches(kernel):
    """In the first variant."""
    return int(re.search(r"(\d+) launch", kernel.report()).group(1))
