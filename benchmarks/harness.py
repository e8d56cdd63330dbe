"""Timing and tables for the benchmarks."""

import time


def timed(work, *args, **keywords):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    result = work(*args, **keywords)
    return result, time.perf_counter() - start


def print_table(title, header, rows):
    """In Markdown. Floats get three digits."""

    def line(cells):
        texts = (f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells)
        print("|", " | ".join(texts), "|", flush=True)

    print(f"\n{title}\n")
    line(header)
    line(["---"] * len(header))
    for row in rows:
        line(row)
