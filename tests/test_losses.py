"""The two losses from logits, and their gradients."""

import itertools
import math

import numpy as np
import pytest
import scipy.special
from buffers import LAYOUTS, NO_GROWTH, REALS, fenced, guarded, memory_growth
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from fastlogit import binary_cross_entropy_with_logits as binary
from fastlogit import binary_cross_entropy_with_logits_and_grad as binary_and_grad
from fastlogit import cross_entropy, cross_entropy_and_grad

each_real = pytest.mark.parametrize("dtype", REALS)
each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
each_target = pytest.mark.parametrize("soft", [False, True], ids=["indices", "soft"])
each_path = pytest.mark.parametrize("rows", [1, 70])  # a row to a vector, and a row to a lane


def reduced(losses, gradient, weight, reduction):
    if reduction == "none":
        return losses, gradient
    divisor = weight if reduction == "mean" else 1
    return losses.sum() / divisor, gradient / divisor


def plain_cross_entropy(
    logits, target, sample_weight=1.0, class_weight=1.0, label_smoothing=0.0, ignore_index=None,
    reduction="mean",
):  # fmt: skip
    classes, weight = logits.shape[-1], np.float64(sample_weight)
    if target.shape != logits.shape:
        weight, target = weight * (target != ignore_index), target[..., None] == np.arange(classes)
    target, log_p = target.astype(float), scipy.special.log_softmax(logits.astype(float), -1)
    shares = weight[..., None] * class_weight * (target * (1 - label_smoothing) + label_smoothing / classes)
    gradient = shares.sum(-1, keepdims=True) * np.exp(log_p) - shares
    total_weight = (weight * (target * class_weight).sum(-1)).sum()
    return reduced(-(shares * log_p).sum(-1), gradient, total_weight, reduction)


def plain_binary(logits, target, sample_weight=1.0, pos_weight=1.0, reduction="mean"):
    x, target = logits.astype(float), target.astype(float)
    weight = (np.ones(x.T.shape) * np.transpose(sample_weight)).T
    positive, negative = weight * pos_weight * target, weight * (1 - target)
    losses = positive * np.logaddexp(0, -x) + negative * np.logaddexp(0, x)
    gradient = negative * scipy.special.expit(x) - positive * scipy.special.expit(-x)
    return reduced(losses, gradient, weight.sum(), reduction)


FORMS = {
    cross_entropy: (cross_entropy_and_grad, plain_cross_entropy),
    binary: (binary_and_grad, plain_binary),
}


def check(function, logits, target, **options):
    with_gradient, plain = FORMS[function]
    loss, gradient = with_gradient(logits, target, **options)
    assert_array_equal(function(logits, target, **options), loss, strict=True)
    for result, expected in zip((loss, gradient), plain(logits, target, **options), strict=True):
        error = 16 * np.finfo(result.dtype).eps
        assert (result.dtype.char, result.shape) == (logits.dtype.char, expected.shape)
        assert_allclose(result, expected, rtol=error, atol=error * max(abs(expected).max(), 1 / logits.size))


def problem(rng, shape, dtype=np.float64, soft=False):
    logits, (*rows, classes) = rng.normal(0, 2, shape).astype(dtype), shape
    target = rng.dirichlet(np.ones(classes), rows).astype(dtype) if soft else rng.integers(0, classes, rows)
    return logits, target


def binary_problem(rng, shape, dtype=np.float64):
    return rng.normal(0, 3, shape).astype(dtype), rng.uniform(-1, 2, shape).clip(0, 1).astype(dtype)


def all_options(rng, shape, soft):
    options = {
        "sample_weight": rng.uniform(0.5, 2, shape[:-1]),
        "class_weight": rng.uniform(0.5, 2, shape[-1]),
        "label_smoothing": 0.2,
    }
    return options if soft else options | {"ignore_index": 1}


def subsets(options):
    for count in range(len(options) + 1):
        yield from map(dict, itertools.combinations(options.items(), count))


@each_real
@each_target
@each_reduction
@pytest.mark.parametrize("shape", [(5, 3), (70, 3), (2, 35, 10), (40, 131)])
def test_every_combination_of_options(dtype, soft, reduction, shape, rng):
    for options in subsets(all_options(rng, shape, soft)):
        check(cross_entropy, *problem(rng, shape, dtype, soft), reduction=reduction, **options)


@each_real
@each_target
@pytest.mark.parametrize("layout", ["transposed", "padded"])
@pytest.mark.parametrize(
    "shape", [(2, 7), (5, 300), (11, 41), (31, 5), (32, 2), (2051, 3), (333, 159), (97, 300)]
)
def test_layouts_that_are_read_in_place(dtype, soft, layout, shape, rng):
    logits, target = problem(rng, shape, dtype, soft)
    logits, target = LAYOUTS[layout](logits), np.asfortranarray(target) if layout == "transposed" else target
    for options in subsets(all_options(rng, shape, soft) | {"reduction": "none"}):
        check(cross_entropy, logits, target, **options)


@each_real
@each_reduction
@pytest.mark.parametrize("weight_shape", [(), (7,), (7, 1), (7, 5)])
def test_every_combination_of_binary_options(dtype, reduction, weight_shape, rng):
    weights = {"sample_weight": rng.uniform(0, 2, weight_shape), "pos_weight": rng.uniform(0, 3, 5)}
    for options in subsets(weights):
        check(binary, *binary_problem(rng, (7, 5), dtype), reduction=reduction, **options)


@pytest.fixture
def guarded_outputs(monkeypatch):
    """Puts the losses and gradients amid guard values, and checks those after the test."""
    checks = []

    def outputs(wanted, shape, dtype):
        array, is_intact = guarded(shape, dtype)
        checks.append(is_intact)
        return array if wanted else None

    for module in "multiclass", "binary":
        monkeypatch.setattr(f"fastlogit.functional.{module}.output", outputs)
    yield
    assert checks
    assert all(is_intact() for is_intact in checks)


@each_real
@each_target
@pytest.mark.usefixtures("guarded_outputs")
def test_every_tail_stays_within_its_buffers(dtype, soft, rng):
    shapes = [
        *itertools.product((2, 37), range(2, 163)),
        *((170, k) for k in range(2, 163, 3)),
        *itertools.product(range(1, 70), (2, 3, 5)),
    ]
    for shape in shapes:
        logits, target = map(fenced, problem(rng, shape, dtype, soft))
        options = all_options(rng, shape, soft)
        options["sample_weight"] = fenced(options["sample_weight"].astype(dtype))
        check(cross_entropy, logits, target, reduction="none", **options)


@each_real
@pytest.mark.usefixtures("guarded_outputs")
def test_every_binary_tail_stays_within_its_buffers(dtype, rng):
    for size, reduction in itertools.product(range(1, 100), ["none", "mean"]):
        logits, target = map(fenced, binary_problem(rng, size, dtype))
        weights = fenced(rng.uniform(0, 2, size).astype(dtype))
        check(binary, logits, target, sample_weight=weights, pos_weight=weights, reduction=reduction)


@each_target
@each_reduction
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 15, 4), (2, 5001, 15)])
def test_layouts(soft, reduction, layout, shape, rng):
    arrange, options = LAYOUTS[layout], all_options(rng, shape, soft)
    options |= {name: arrange(options[name]) for name in ("sample_weight", "class_weight")}
    originals = problem(rng, shape, np.float32, soft)
    logits, target = map(arrange, originals)
    check(cross_entropy, logits, target, reduction=reduction, **options)
    if soft:
        check(binary, logits, target, reduction=reduction, sample_weight=options["sample_weight"])
    assert_array_equal(logits, originals[0])
    assert_array_equal(target, originals[1])


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(20_001, 3), (301, 257), (3, 70_001)])
def test_any_number_of_threads(threads, shape, set_threads, rng):
    set_threads(threads)
    for reduction, soft in itertools.product(["mean", "none"], [False, True]):
        check(cross_entropy, *problem(rng, shape, np.float32, soft), reduction=reduction)
    check(binary, *binary_problem(rng, shape, np.float32))


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.int32, np.uint64, np.float32, bool])
def test_label_dtypes(kind, rng):
    logits, labels = problem(rng, (50, 2))
    check(cross_entropy, logits, labels.astype(kind), class_weight=np.array([1, 3]), ignore_index=-100)
    check(cross_entropy, logits, np.eye(2, dtype=kind)[labels], class_weight=np.array([1, 3]))
    check(binary, logits[:, 0], labels.astype(kind))


def test_logit_dtypes(rng):
    check(cross_entropy, *problem(rng, (50, 4), np.float16, soft=True))
    check(binary, *binary_problem(rng, 50, np.float16))
    assert cross_entropy(np.array([-100, 100], np.int8), 0) == cross_entropy([-100.0, 100.0], 0) == 200
    assert type(cross_entropy([1, 2], 0, reduction="none")) is type(binary(1, 1)) is np.float64


def numerical_gradient(function, x, step=1e-5):
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + move) - function(x - move)) / (2 * step) for move in moves], x.shape)


@each_target
def test_gradient_by_finite_differences(soft, rng):
    logits, target = problem(rng, (9, 4), soft=soft)
    options = all_options(rng, (9, 4), soft)
    expected = numerical_gradient(lambda x: cross_entropy(x, target, **options), logits)
    assert_allclose(cross_entropy_and_grad(logits, target, **options)[1], expected, atol=1e-9)


def test_binary_gradient_by_finite_differences(rng):
    logits, target = binary_problem(rng, (9, 4))
    options = {"sample_weight": rng.uniform(0, 2, 9), "pos_weight": rng.uniform(0, 2, 4)}
    expected = numerical_gradient(lambda x: binary(x, target, **options), logits)
    assert_allclose(binary_and_grad(logits, target, **options)[1], expected, atol=1e-9)


def check_with_torch(ours, name, logits, target, **options):
    torch = pytest.importorskip("torch")
    x = torch.tensor(logits, requires_grad=True)
    options = {key: torch.tensor(v) if isinstance(v, np.ndarray) else v for key, v in options.items()}
    loss = getattr(torch.nn.functional, name)(x, torch.tensor(target), **options)
    loss.sum().backward()
    assert_allclose(ours[0], loss.detach().numpy(), rtol=1e-12)
    assert_allclose(ours[1], x.grad.numpy(), atol=1e-14)


@each_target
@each_reduction
def test_agrees_with_torch(soft, reduction, rng):
    logits, target = problem(rng, (40, 5), soft=soft)
    options = {"label_smoothing": 0.1, "reduction": reduction} | ({} if soft else {"ignore_index": 2})
    # With soft targets, PyTorch's weighted mean divides by the number of rows instead.
    weight = None if soft and reduction == "mean" else rng.uniform(0.5, 2, 5)
    ours = cross_entropy_and_grad(logits, target, class_weight=weight, **options)
    check_with_torch(ours, "cross_entropy", logits, target, weight=weight, **options)


@each_reduction
def test_binary_agrees_with_torch(reduction, rng):
    logits, target = binary_problem(rng, (40, 5))
    weight = rng.uniform(0, 2, (40, 1))
    weight /= weight.mean()  # PyTorch's mean divides by the number of elements
    options = {"pos_weight": rng.uniform(0, 2, 5), "reduction": reduction}
    ours = binary_and_grad(logits, target, sample_weight=weight, **options)
    check_with_torch(ours, "binary_cross_entropy_with_logits", logits, target, weight=weight, **options)


@each_real
@each_path
@each_target
@pytest.mark.parametrize(
    ("line", "label", "loss", "gradient"),
    [
        ([1e8, 1e8], 0, math.log(2), [-0.5, 0.5]),
        ([40, 0], 0, math.exp(-40), [-math.exp(-40), math.exp(-40)]),
        ([0, -inf, 0], 0, math.log(2), [-0.5, 0, 0.5]),
        ([0, -inf], 1, inf, [1, -1]),
        ([inf, 3], 0, 0, [0, 0]),
        ([inf, 3], 1, inf, [1, -1]),
        ([inf, inf, 3], 1, math.log(2), [0.5, -0.5, 0]),
        ([-inf, -inf], 0, nan, [nan, nan]),
        ([1, nan], 0, nan, [nan, nan]),
        ([nan, -inf], 0, nan, [nan, nan]),
    ],
)
def test_known_values(dtype, rows, soft, line, label, loss, gradient):
    logits, labels = np.zeros((rows, len(line)), dtype), np.full(rows, label)
    logits[0] = line
    target = np.eye(len(line))[labels] if soft else labels
    losses, slopes = cross_entropy_and_grad(logits, target, reduction="none")
    tolerance = 4 * np.finfo(dtype).eps
    assert_allclose(losses, [loss] + [math.log(len(line))] * (rows - 1), rtol=tolerance)
    assert_allclose(slopes[0], gradient, rtol=tolerance)
    assert_allclose(cross_entropy(logits, target), losses.mean(dtype=float), rtol=tolerance)


@each_real
@pytest.mark.parametrize(
    ("logit", "label", "loss", "gradient"),
    [
        (inf, 1, 0, 0),
        (-inf, 0, 0, 0),
        (inf, 0, inf, 1),
        (-inf, 1, inf, -1),
        (inf, 0.5, inf, 0.5),
        (nan, 1, nan, nan),
        (40, 1, math.exp(-40), -math.exp(-40)),
        (-800, 1, 800, -1),
    ],
)
def test_known_binary_values(dtype, logit, label, loss, gradient):
    tolerance = 4 * np.finfo(dtype).eps
    assert_allclose(binary_and_grad(dtype(logit), label), [loss, gradient], rtol=tolerance)
    many = np.full(5000, logit, dtype), np.full(5000, label, dtype)
    assert_allclose(binary(*many), loss, rtol=8 * tolerance)


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_indices_and_one_hot_rows_agree(smoothing, rng):
    logits, labels = problem(rng, (50, 4))
    options = {"class_weight": [0.5, 0, 2, 3], "label_smoothing": smoothing}
    one_hot = cross_entropy_and_grad(logits, np.eye(4)[labels], **options)
    for result, expected in zip(cross_entropy_and_grad(logits, labels, **options), one_hot, strict=True):
        assert_allclose(result, expected, rtol=1e-13)


@pytest.mark.parametrize("shape", [(3, 4), (70, 4), (9, 200)])
@pytest.mark.parametrize("filling", [-inf, inf, nan])
@pytest.mark.parametrize("by_weight", [False, True])
def test_an_ignored_row_is_as_if_deleted(shape, filling, by_weight, rng):
    (logits, labels), options = problem(rng, shape), all_options(rng, shape, soft=True)
    weights = options.pop("sample_weight")
    expected = cross_entropy_and_grad(logits[1:], labels[1:], sample_weight=weights[1:], **options)
    logits[0], labels[0], weights[0] = (filling, 0, 0) if by_weight else (filling, -100, 1)
    options |= {"sample_weight": weights, "ignore_index": -100}
    loss, gradient = cross_entropy_and_grad(logits, labels, **options)
    assert_allclose(loss, expected[0], rtol=1e-14)
    assert_allclose(gradient[1:], expected[1], rtol=1e-13)
    assert not gradient[0].any()


@pytest.mark.parametrize("rows", [0, 1, 70])
def test_no_row_counts(rows):
    logits = np.ones((rows, 3))
    for function, target, options in [
        (cross_entropy_and_grad, np.full(rows, -1), {"ignore_index": -1, "label_smoothing": 0.1}),
        (cross_entropy_and_grad, logits / 3, {"sample_weight": 0}),
        (binary_and_grad, logits, {"sample_weight": 0}),
    ]:
        for reduction, expected in ("sum", 0), ("mean", nan):
            loss, gradient = function(logits, target, reduction=reduction, **options)
            assert_array_equal(loss, expected)
            assert_array_equal(gradient, 0 * logits, strict=True)


@pytest.mark.parametrize("size", [1e-60, 1e-42, 1e38, 1e60])
def test_a_float32_mean_ignores_the_scale_of_the_weights(size, rng):
    weights = size * rng.uniform(1, 2, 50)
    check(cross_entropy, *problem(rng, (50, 3), np.float32), sample_weight=weights)
    check(binary, *binary_problem(rng, 50, np.float32), sample_weight=weights)


def test_a_float32_mean_of_1e8_terms():
    logits = np.broadcast_to(np.full((50_000, 2), 0.1, np.float32), (2000, 50_000, 2))
    labels = np.broadcast_to(np.int64(0), logits.shape[:-1])
    assert_allclose(cross_entropy(logits, labels), math.log(2), rtol=1e-6)
    zeros = np.zeros(10**8, np.float32)  # pages that are never written cost no memory
    assert_allclose(binary(zeros, zeros), math.log(2), rtol=1e-6)


@each_path
@pytest.mark.parametrize("classes", [3, 200])
@pytest.mark.parametrize("label", [200, -1, 2**32, -(2**63), np.uint64(2**64 - 100), 0.5, nan, inf])
def test_bad_label(rows, classes, label):
    labels = np.zeros(rows, type(label))
    labels[-1] = label
    for options in {}, {"ignore_index": -100, "class_weight": np.ones(classes)}:
        with pytest.raises(ValueError, match=rf"target\[{rows - 1}\]"):
            cross_entropy_and_grad(np.zeros((rows, classes)), labels, **options)


@each_real
@each_path
@pytest.mark.parametrize("row", [[0.5, 0.4], [0.6, 0.5], [-0.5, 1.5], [-1, -1], [nan, 1], [inf, 0], [0, 0]])
def test_bad_probabilities(dtype, rows, row):
    target = np.full((rows, 2), 0.5)
    target[-1] = row
    for options in {}, {"class_weight": [0, 1]}:
        with pytest.raises(ValueError, match=rf"target\[{rows - 1}"):
            cross_entropy_and_grad(np.zeros((rows, 2), dtype), target, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": [0]}, "target"),
        ({"logits": 1.0, "target": 0}, "classes"),
        ({"logits": np.ones((2, 0))}, "classes"),
        ({"target": np.eye(3)[:2], "ignore_index": 0}, "ignore_index"),
        ({"reduction": "avg"}, "reduction"),
        *(({"label_smoothing": value}, "label_smoothing") for value in (-0.1, 1.1, nan)),
        *(({"sample_weight": value}, "sample_weight") for value in ([1, -1], [1, nan], [1, inf], [1, 1, 1])),
        *(({"class_weight": value}, "class_weight") for value in ([1, 1, -1], [1, 1], 2)),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        cross_entropy(**{"logits": np.ones((2, 3)), "target": [0, 1]} | options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("target", value) for value in ([0, 1.1], [0, -1], [0, nan], [0], [[0], [1]])),
        *(("pos_weight", value) for value in (-1, nan, [1, 1, 1])),
        *(("sample_weight", value) for value in (-1, [1, 1, 1])),
        ("reduction", None),
    ],
)
def test_bad_binary_arguments(name, value):
    with pytest.raises(ValueError, match=name):
        binary(**{"logits": [1.0, 2.0], "target": [0, 1], name: value})


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_only_the_outputs_grow(dtype, layout):
    def arguments(rows):
        return LAYOUTS[layout](np.zeros((rows, 2), dtype)), np.ones(rows, np.float32), np.full((rows, 2), 0.5)

    for call in [
        lambda x, ones, soft: cross_entropy_and_grad(x, ones, sample_weight=ones, ignore_index=0),
        lambda x, ones, soft: cross_entropy_and_grad(x, soft, class_weight=[1, 2], label_smoothing=0.1),
        lambda x, ones, soft: binary_and_grad(x, soft, sample_weight=ones, pos_weight=[1, 2]),
    ]:
        assert memory_growth(call, arguments) < NO_GROWTH


@pytest.mark.parametrize("rows", [5, 40, 40_000])
@pytest.mark.parametrize("kind", [np.int32, np.int64])
@pytest.mark.parametrize("order", "CF")
def test_a_gradient_lies_in_memory_as_the_logits_do(rows, kind, order, rng):
    logits, labels = problem(rng, (rows, 5))
    logits, labels = logits.copy(order), labels.astype(kind)
    for reduction in "mean", "sum":
        assert cross_entropy_and_grad(logits, labels, reduction=reduction)[1].strides == logits.strides
        assert binary_and_grad(logits, logits > 0, reduction=reduction)[1].strides == logits.strides
        check(cross_entropy, logits, labels, reduction=reduction)
