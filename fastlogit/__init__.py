"""Fast, accurate softmax, cross-entropy and logistic regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _overloads  # noqa: F401
from ._descent import Decay
from ._threads import get_num_threads, set_num_threads
from ._warmup import warmup
from .functional.losses import (
    binary_cross_entropy_with_logits,
    binary_cross_entropy_with_logits_and_grad,
    cross_entropy,
    cross_entropy_and_grad,
)
from .functional.model import loss_and_grad, sgd_epoch
from .functional.sigmoid import log_sigmoid, logit, sigmoid
from .functional.softmax import log_softmax, logsumexp, softmax

if TYPE_CHECKING:
    from ._summary import Summary
    from .estimators.cv import LogisticRegressionCV
    from .estimators.gaussian import GaussianClassifier
    from .estimators.logistic import LogisticRegression
    from .estimators.sgd import SGDLogisticRegression

# These load scikit-learn or SciPy, which takes longer than all the rest.
_ON_FIRST_USE = {
    "GaussianClassifier": ".estimators.gaussian",
    "LogisticRegression": ".estimators.logistic",
    "LogisticRegressionCV": ".estimators.cv",
    "SGDLogisticRegression": ".estimators.sgd",
    "Summary": "._summary",
}

__all__ = [
    "Decay",
    "GaussianClassifier",
    "LogisticRegression",
    "LogisticRegressionCV",
    "SGDLogisticRegression",
    "Summary",
    "binary_cross_entropy_with_logits",
    "binary_cross_entropy_with_logits_and_grad",
    "cross_entropy",
    "cross_entropy_and_grad",
    "get_num_threads",
    "log_sigmoid",
    "log_softmax",
    "logit",
    "logsumexp",
    "loss_and_grad",
    "set_num_threads",
    "sgd_epoch",
    "sigmoid",
    "softmax",
    "warmup",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'fastlogit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_ON_FIRST_USE[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
