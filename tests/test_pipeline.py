"""Threads, forks, the compile cache and start-up, each in a real process of its own."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import fastlogit
from fastlogit import _threads
from fastlogit._kernels.jit import Kernel
from fastlogit._kernels.sigmoid import transform

PACKAGE = Path(fastlogit.__file__).parent
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or resource limits")

PRELUDE = """
import os, sys, threading, warnings
import numpy as np
import fastlogit
from fastlogit._kernels.cache import KernelCache

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
compiled, save = [], KernelCache.save_overload
KernelCache.save_overload = lambda cache, *rest: (compiled.append(cache._name), save(cache, *rest))

def works(dtype="float64", size=100_000):
    x = np.linspace(-5, 5, size, dtype=dtype)
    return np.allclose(fastlogit.sigmoid(x), 1 / (1 + np.exp(-x)), rtol=1e-5)

def helpers():
    return sum(thread.name.startswith("fastlogit") for thread in threading.enumerate())

def in_a_child(function):
    if not (child := os.fork()):
        import signal
        signal.alarm(100)
        os._exit(0 if function() else 1)
    return os.waitpid(child, 0)[1] == 0
"""


def start(code, root=PACKAGE.parent, prelude=PRELUDE, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment |= {name: str(value) for name, value in settings.items()} | {"PYTHONPATH": str(root)}
    command = [sys.executable, "-P", "-c", prelude + textwrap.dedent(code)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run(code, **options):
    return output_of(start(code, **options))


@pytest.fixture
def installed(tmp_path):
    """A folder with a copy of the package and no cache."""
    shutil.copytree(PACKAGE, tmp_path / "fastlogit", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_calls_from_many_threads():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        fastlogit.set_num_threads(3)

        def results(seed):
            rng = np.random.default_rng(seed)
            X, y = rng.normal(size=(2000 + seed, 40)), rng.integers(0, 3, 2000 + seed)
            gradient = fastlogit.loss_and_grad(X, y, X[:3])[1]
            return fastlogit.softmax(X).tobytes(), fastlogit.cross_entropy(X, y), gradient.tobytes()

        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(lambda i: hash(results(i % 8)), range(400)))
        print(together == [hash(results(seed)) for seed in range(8)] * 50, helpers() <= 2)
    """
    assert run(code) == "True True"


@posix_only
def test_children_forked_during_use():
    code = """
        fastlogit.set_num_threads(2)
        done = threading.Event()
        def keep_busy():
            while not done.is_set():
                works()
        assert works()
        threading.Thread(target=keep_busy).start()
        print(all([in_a_child(lambda: works() and helpers() == 1) for _ in range(10)]), works())
        done.set()
    """
    assert run(code) == "True True"


@posix_only
def test_a_fork_while_another_thread_compiles(tmp_path):
    code = """
        from numba.core import event

        class Listener(event.Listener):
            on_start = lambda self, _: compiling.set()
            on_end = lambda self, _: None

        compiling = threading.Event()
        event.register("numba:compile", Listener())
        threading.Thread(target=works, args=["float64", 10]).start()
        compiling.wait()
        print(in_a_child(lambda: works("float32", 10) and works("float64", 10)), works("float32", 10))
    """
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "True True"


def test_joblib_workers_share_the_cores():
    code = """
        import joblib
        def task():
            return fastlogit.sigmoid(np.zeros(10**5)).sum(), fastlogit.get_num_threads()
        results = joblib.Parallel(2)(joblib.delayed(task)() for _ in range(4))
        print(all(total == 50_000 and n <= max(joblib.cpu_count() // 2, 1) for total, n in results))
    """
    assert run(code) == "True"


@pytest.mark.parametrize("before", ["", "works()"])
def test_calls_at_interpreter_exit(before):
    code = f"""
        import atexit
        fastlogit.set_num_threads(2)
        {before}
        atexit.register(lambda: print(works()))
    """
    assert run(code) == "True"


def test_first_import_at_interpreter_exit():
    code = """
        import atexit, threading
        import scipy  # which cannot itself be loaded that late

        @atexit.register
        def late():
            import fastlogit
            fastlogit.set_num_threads(2)
            print(fastlogit.sigmoid([0.0] * 100_000).sum())
    """
    assert run(code, prelude="") == "50000.0"


def test_exit_while_a_daemon_thread_computes():
    code = """
        fastlogit.set_num_threads(2)
        x, running = np.zeros(10**6), threading.Event()
        def forever():
            while True:
                fastlogit.sigmoid(x, out=x)
                running.set()
        threading.Thread(target=forever, daemon=True).start()
        print(running.wait(), all(thread.daemon for thread in threading.enumerate()[1:]))
    """
    assert run(code) == "True True"


def test_calls_while_modules_are_torn_down():
    code = """
        class Late:
            def __del__(self, sigmoid=fastlogit.sigmoid, x=np.zeros(10**5), write=os.write):
                write(1, b"%r" % sigmoid(x).item(-1))
        fastlogit.set_num_threads(9)
        works(size=4000)  # leaves most helpers unstarted
        late = Late()
    """
    assert run(code, prelude=PRELUDE + "KernelCache.save_overload = save\n") == "0.5"


@pytest.mark.parametrize("name", ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS"])
def test_thread_limits_in_the_environment(name):
    assert run("print(works(), fastlogit.get_num_threads(), helpers())", **{name: 1}) == "True 1 0"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity")
def test_cpu_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run("print(works(), fastlogit.get_num_threads(), helpers())", prelude=pin + PRELUDE) == "True 1 0"


@pytest.mark.parametrize(
    ("files", "setting", "expected"),
    [
        ({}, "", 8),
        ({}, "3,2", 3),
        ({}, " 3 ", 3),
        ({}, "0", 8),
        ({}, "many", 8),
        ({"cpu.max": "max 100000\n"}, "", 8),
        ({"cpu.max": "250000 100000\n"}, "", 3),
        ({"cpu.max": "5000 100000\n"}, "4", 1),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 8),
    ],
)
def test_default_thread_count(files, setting, expected, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(_threads, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert _threads._default.__wrapped__() == expected


def test_set_num_threads(set_threads):
    set_threads(np.int8(3))
    for bad in 0, -1, 2.5, None:
        with pytest.raises((TypeError, ValueError)):
            set_threads(bad)
    assert fastlogit.get_num_threads() == 3


def test_processes_race_to_fill_the_cache_and_mend_it(tmp_path):
    racers = [start(f"print(works('{kind}', 10))", NUMBA_CACHE_DIR=tmp_path) for kind in "fdfdfdfd"]
    assert [output_of(racer) for racer in racers] == ["True"] * 8
    first, second = tmp_path.glob("fastlogit/*")

    code = "print(works('f', 10), works('d', 10), len(compiled))"
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "True True 0"  # so Numba still honours the private hook
    first.write_bytes(first.read_bytes()[:-100])
    second.write_bytes(b"")
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "True True 2"
    assert run(code, NUMBA_CACHE_DIR=tmp_path) == "True True 0"


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder by XDG_CACHE_HOME")
def test_no_writable_cache_folder(installed):
    blocked = installed / "fastlogit/_kernels/__pycache__"
    blocked.touch()  # a file in its place stops even root
    for home, saved in (blocked, 0), (installed / "home", 1):
        assert run("print(works(size=10))", root=installed, NUMBA_CACHE_DIR="", XDG_CACHE_HOME=home) == "True"
        assert len(list(installed.rglob("*.kernel"))) == saved


@posix_only
def test_a_full_disk(tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(works(size=10))
    """
    assert run(code, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "True"
    assert not list(tmp_path.glob("fastlogit/*"))


def test_nothing_stale_runs_after_an_upgrade(installed):
    """The upgrade changes a file that the kernel only calls into, under a process that has yet to compile."""
    upgrade = """
        from fastlogit._kernels import elementary
        with open(elementary.__file__, "a") as source:
            source.write("sigmoid_pair = emitter(lambda x: (x + 7, x))")
    """
    code, cache = "\n        print(fastlogit.sigmoid(0.0))", installed / "cache"
    assert run(upgrade + code, root=installed, NUMBA_CACHE_DIR=cache) == "0.5"
    assert run(code, root=installed, NUMBA_CACHE_DIR=cache) == "7.0"


def test_callers_cached_by_separate_processes(tmp_path):
    (tmp_path / "user.py").write_text(
        "import fastlogit, numba\n"
        "@numba.njit(cache=True)\n"
        "def plain(x): return fastlogit.sigmoid(x)[0]\n"
        "@numba.njit(cache=True)\n"
        "def logged(x): return fastlogit.log_sigmoid(x)[0]\n"
    )
    prelude = f"import sys; sys.path.append({str(tmp_path)!r}); import numpy as np, user; x = np.zeros(1)\n"
    options = {"prelude": prelude, "NUMBA_CACHE_DIR": tmp_path}
    fillers = [start(f"print(round(user.{name}(x), 2))", **options) for name in ("plain", "logged")]
    assert [output_of(filler) for filler in fillers] == ["0.5", "-0.69"]
    code = "for f in user.plain, user.logged: print(round(f(x), 2), f.stats.cache_hits.total())"
    assert run(code, **options).split() == ["0.5", "1", "-0.69", "1"]


def test_numba_with_its_compiler_switched_off():
    code = """
        try:
            works()
        except RuntimeError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT" in run(code, NUMBA_DISABLE_JIT=1)


@posix_only
@pytest.mark.parametrize(
    "call",
    [
        "fastlogit.sgd_epoch(X, y, coef, learning_rate=1e-3)",
        "fastlogit.loss_and_grad(X, y, coef)",
        "fastlogit.LogisticRegression().fit(X, y)",
    ],
)
def test_ctrl_c(call):
    """Left alone, each call would run for hours."""
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        values, coef = np.random.default_rng(0).normal(size=2 * 10**6), np.zeros((3, 10**6))
        X, y = np.lib.stride_tricks.sliding_window_view(values[:100], 3), np.arange(98) % 3
        coef, large = coef[:, :3].copy(), coef
        {call}
        X, coef = np.lib.stride_tricks.sliding_window_view(values, 10**6), large
        y = np.arange(len(X)) % 3
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(works(), coef.any())
    """
    assert run(code) == "True False"


def test_import_is_light():
    code = """
        heavy = ["sklearn", "tqdm", "scipy.sparse", "scipy.special", "pandas", "dask"]
        print([name for name in heavy if name in sys.modules], compiled, threading.active_count())
        X, y, coef = np.eye(3), [0, 1, 2], np.eye(3)
        fastlogit.softmax(X), fastlogit.cross_entropy(X, y), fastlogit.loss_and_grad(X, y, coef)
        print([name for name in heavy if name in sys.modules])
    """
    assert run(code).splitlines() == ["[] [] 1", "[]"]


def test_every_public_name_exists():
    assert all(callable(getattr(fastlogit, name)) for name in dir(fastlogit))
    assert not hasattr(fastlogit, "missing")


def test_usual_calls_need_no_kernel_that_warmup_leaves_out():
    """Notes what `warmup` asks for, without waiting for it all to compile."""
    code = """
        import scipy.sparse
        from fastlogit._kernels.jit import Kernel

        warmed, needed, load = set(), set(), Kernel.__missing__
        Kernel.__missing__ = lambda kernel, key: warmed.add((kernel.function, key))
        fastlogit.warmup()
        Kernel.__missing__ = lambda kernel, key: needed.add((kernel.function, key)) or load(kernel, key)

        rng = np.random.default_rng(0)
        values, y = rng.uniform(0, 5, (300, 6)), rng.integers(0, 3, 300)
        works()
        for X in values, values.astype("f4"), values.astype("u1"), scipy.sparse.csr_array(values):
            for coef in np.zeros((3, 6)), np.zeros((3, 6), "f4"):
                fastlogit.loss_and_grad(X, y, coef), fastlogit.sgd_epoch(X, y, coef, learning_rate=0.1)
                fastlogit.softmax(coef), fastlogit.logit(coef), fastlogit.cross_entropy(coef, [0, 1, 2])
                fastlogit.binary_cross_entropy_with_logits(coef, coef > 0)
            fastlogit.LogisticRegression(l1_ratio=0.5).fit(X, y).predict(X)
            fastlogit.LogisticRegression().fit(X, y).predict_proba(X)
            fastlogit.SGDLogisticRegression().partial_fit(X, y, [0, 1, 2]).predict(X)
        fastlogit.GaussianClassifier("full").fit(values, y)
        print(needed - warmed)
    """
    assert run(code) == "set()"


def test_the_tests_check_kernel_arguments():
    x, call = np.zeros(4), transform[np.dtype(float)]
    assert Kernel._entry.__name__ == "checked_entry"
    for out in x[::-1], x.astype(np.float32), np.zeros((2, 2), order="F"), np.broadcast_to(x, 4), None:
        with pytest.raises(AssertionError, match="argument 2 of transform"):
            call((0, 1, 0), x, out, 0, 4, 0)
