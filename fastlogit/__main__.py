"""`python -m fastlogit` runs the demo; `python -m fastlogit warmup` fills the compile cache."""

import argparse
import time

import fastlogit

from ._demo.show import show


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fastlogit", description=__doc__)
    parser.add_argument("command", nargs="?", choices=["demo", "warmup"], default="demo")
    if parser.parse_args(arguments).command == "demo":
        show()
    else:
        start = time.perf_counter()
        fastlogit.warmup()
        print(f"Kernels ready after {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    main()
