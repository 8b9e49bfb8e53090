"""Fast, accurate softmax, cross-entropy and logistic regression."""

from . import _overloads  # noqa: F401
from ._threads import get_num_threads, set_num_threads
from .functional.losses import (
    binary_cross_entropy_with_logits,
    binary_cross_entropy_with_logits_and_grad,
    cross_entropy,
    cross_entropy_and_grad,
)
from .functional.sigmoid import log_sigmoid, logit, sigmoid
from .functional.softmax import log_softmax, logsumexp, softmax
from ._descent import Decay
from .functional.model import loss_and_grad, sgd_epoch
