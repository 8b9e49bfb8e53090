"""Times fastlogit beside its peers. A ratio is the peer's time over ours; losses are in bold.

Set FASTLOGIT_DATA to the folder of the public data sets, or synthetic stand-ins are used.
"""

import argparse
import json
import logging
import os
import platform
import sys
import time
import warnings
from importlib import metadata
from pathlib import Path

_PACKAGES = """
numba numpy scipy scikit-learn scikit-learn-intelex torch jax glum skglm snapml cyanure dask-ml statsmodels
"""
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+sse4.2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="group", help="a name, or its first word; by default all")
    add("--list", action="store_true", help="show the groups")
    add("--match", default="", metavar="TEXT", help="only cases with this in their names")
    add("--quick", action="store_true", help="tiny inputs; and unless groups are named, a few cases of each")
    add("--threads", type=int, metavar="N", help="for every contender")
    add("--avx2", action="store_true", help="keep every contender that can be told so from AVX-512")
    add("--ours-only", action="store_true")
    add(
        "--patience",
        type=float,
        default=60,
        metavar="SECONDS",
        help="the most for one run of a peer's solver",
    )
    add(
        "--save", type=Path, metavar="FILE", help="JSON; the cases run replace their rows in an existing file"
    )
    return parser


def _configure(threads, avx2):
    """The libraries read these as they load."""
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # they would hold BLAS to slower kernels
        os.environ.pop(name, None)
    if avx2:
        os.environ.update(_AVX2)
    if threads:
        for library in "OMP", "OPENBLAS", "MKL", "NUMBA":
            os.environ[f"{library}_NUM_THREADS"] = str(threads)
        if hasattr(os, "sched_setaffinity"):  # JAX and oneDAL heed nothing else
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def _machine():
    from numba.core.registry import cpu_target

    import fastlogit

    found = {package.name.replace("_", "-"): package.version for package in metadata.distributions()}
    return {
        "target": cpu_target.target_context.codegen().magic_tuple()[1],
        "threads": fastlogit.get_num_threads(),
        "python": platform.python_version(),
    } | {name: found[name] for name in _PACKAGES.split() if name in found}


def _save(path, machine, group, row):
    saved = json.loads(path.read_text())["groups"] if path.exists() else {}
    saved.setdefault(group, {})[row["case"]] = row
    path.write_text(json.dumps({"machine": machine, "groups": saved}, indent=1) + "\n")


def main():
    parser = _parser()
    options = parser.parse_args()
    _configure(options.threads, options.avx2)
    from . import arrival, data, report
    from .table import GROUPS, samples

    chosen = {
        word: [name for name in GROUPS if word in (name, name.split("-")[0])] for word in options.groups
    }
    chosen |= {word: [word] for word in options.groups if word in GROUPS}
    if unknown := [word for word, names in chosen.items() if not names]:
        parser.error(f"no group {unknown[0]!r}: choose from {', '.join(GROUPS)}")
    groups = [GROUPS[name] for names in chosen.values() for name in names] or GROUPS.values()
    if options.list:
        print("\n".join(f"{group.name:<18}{len(group.cases):>3}  {group.title}" for group in groups))
        return 0

    data.tiny, arrival.patience = options.quick, options.patience
    warnings.simplefilter("ignore")  # peers are stopped early on purpose
    warnings.showwarning = lambda *_: None  # some of them reset the filters
    logging.disable(logging.WARNING)
    machine, faults, start = _machine(), 0, time.perf_counter()
    print(", ".join(f"{name} {value}" for name, value in machine.items()))
    if options.quick:
        print("\nA smoke run: the inputs are smaller than their names say, and the figures mean nothing.")
    for group in groups:
        cases = samples(group) if options.quick and not options.groups else group.cases
        if cases := [case for case in cases if options.match in case.name]:
            for row in report.run_group(group, cases, not options.ours_only):
                faults += bool(row["faults"])
                if options.save:
                    _save(options.save, machine, group.name, row)
    print(f"\nTook {time.perf_counter() - start:.0f} s; {faults} case(s) went wrong.", file=sys.stderr)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
