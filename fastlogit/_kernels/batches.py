"""Cuts the lines of an (outer, classes, inner) array into batches that fit the first cache.

A line's peak, its sum and the log of that sum each wait for the one before. Taking each step for a whole
batch lets the processor overlap the lines, and gives the work that is done once a line a lane for each.

The lines of a (classes, inner) slab are walked in one of three ways:

    wide     `inner` fills a vector        in place, a line to a lane
    turned   many small slabs              copied to a tile, where they lie a line to a lane
    along    the rest, such as long rows   in place, with the vectors running along the lines
"""

from collections.abc import Iterator
from typing import NamedTuple

from .lines import Sweep, interleaved, side_by_side
from .panels import Panel, join_columns, packed, split_columns
from .signatures import Spaced
from .simd import (
    VECTOR_BYTES,
    Pointer,
    Value,
    Variable,
    either,
    emitter,
    first_lane,
    lanes,
    load,
    load_part,
    loop,
    loop_while,
    maximum,
    minimum,
    quotient,
    splat,
    stack,
    store,
    when,
    where,
)

BATCH_BYTES = 2**13
MOST_LINES = 2**8  # in a batch, unless a single vector of turned slabs has more
LARGEST_TURNED = 160  # elements in a slab; smaller ones would waste lanes, so a tile turns them side by side


def new_tile(model: Pointer) -> Pointer:
    return stack(model, max(BATCH_BYTES, LARGEST_TURNED * VECTOR_BYTES) * 8 // model.bits)


def per_line(model: Pointer, most_inner: int = 1) -> Pointer:
    """Room for a number for each line of a batch, given the most lines that a turned slab has."""
    return stack(model, max(MOST_LINES, most_inner * lanes(model)) + lanes(model))


class Lines(NamedTuple):
    """A vector's worth of a batch's lines."""

    sweep: Sweep
    source: Value  # the offset of their first logit
    offset: Value  # the same in an array without gaps
    first: Value  # their place among the batch's lines

    def put(self, numbers: Pointer, vector: Value) -> None:
        with either(self.sweep.period == 1) as (one, several):
            with one:
                numbers[self.first] = first_lane(vector)
            with several:
                store(numbers + self.first, vector)

    def get(self, numbers: Pointer) -> Value:
        """Each line's number, in that line's lanes."""
        period, vector = self.sweep.period, Variable(splat(numbers[self.first], numbers))
        with when(period > 1):
            vector.value = load_part(numbers + self.first, period, 0)
            with when(period < self.sweep.width, likely=False):
                ring = stack(numbers, 2 * lanes(numbers))
                for turn in loop(0, self.sweep.width, period):
                    store(ring + turn, vector.value)
                vector.value = load(ring)
        return vector.value


class Batch(NamedTuple):
    source: Value  # the offset of its first logit
    following: Value  # that of the next batch's
    start: Value  # of its first element in an array without gaps
    first_line: Value
    line_count: Value
    sweep: Sweep  # for a whole vector of lines
    slab: Value  # elements
    spacing: Value  # from one slab of logits to the next
    turned: Value  # the slabs in its tile, or 0 if it is read in place
    is_across: Value  # whether its lines lie side by side

    def each(self) -> Iterator[Lines]:
        """Emit a loop over its lines."""
        end, stride, width, period = self.sweep
        source, offset = Variable(end * 0), Variable(end * 0)
        for first in loop(0, self.line_count, period):
            short = maximum(first + period - self.line_count, 0)
            sweep = Sweep(end - short, stride, width - short, period - short)
            yield Lines(sweep, source.value, offset.value, first)
            source.value += where(self.is_across, width, self.spacing)
            offset.value += where(self.is_across, width, self.slab)

    def room(self, array: Pointer, tile: Pointer) -> Pointer:
        """Where its part of an array without gaps is worked on."""
        return where(self.turned > 0, tile, array + self.start)

    def fetch(self, first: Pointer, spacing: Value, tile: Pointer) -> Pointer:
        with when(self.turned > 0):
            split_columns(Panel(first, self.turned, self.slab, spacing, 1), tile, self.turned)
        return where(self.turned > 0, tile, first)

    def deliver(self, tile: Pointer, first: Pointer, slab: Value) -> None:
        with when(self.turned > 0):
            join_columns(tile, self.turned, packed(first, self.turned, slab))


@emitter
def task_count(x: Spaced, classes: Value, inner: Value) -> Value:
    """What threads share out: slabs, or where those are wide, each vector of their lines."""
    return x.shape[0] // (classes * inner) * ((inner + lanes(x) - 1) // lanes(x))


def batches(
    model: Pointer, classes: Value, inner: Value, spacing: Value, start: Value, stop: Value
) -> Iterator[Batch]:
    """Emit a loop over the batches that hold the tasks from `start` to `stop`."""
    width, slab = lanes(model), classes * inner
    is_wide, groups, lines_per_task = inner >= width, (inner + width - 1) // width, minimum(inner, width)
    is_turned = ~is_wide & (slab <= minimum(stop - start, LARGEST_TURNED))
    most = quotient(minimum(BATCH_BYTES * 8 // model.bits // classes, MOST_LINES), lines_per_task)
    most = where(is_turned, maximum(most & -width, width), maximum(most, 1))
    is_across, task = is_wide | is_turned, Variable(start)
    for _ in loop_while(lambda: task.value < stop):
        outer = quotient(task.value, groups)
        group = task.value - outer * groups
        tasks = minimum(minimum(most, stop - task.value), where(is_wide, groups - group, most))
        count = where(is_wide, minimum(tasks * width, inner - group * width), tasks * inner)
        source = outer * spacing + group * width
        next_slab = outer + where(is_wide, 1, tasks)
        following = where(group + tasks < groups, source + count, next_slab * spacing)
        across = side_by_side(classes, where(is_wide, inner, count), width)
        along = interleaved(classes, lines_per_task, model)
        sweep = where(is_across, across, along)
        yield Batch(
            source=source, following=following, start=outer * slab + group * width,
            first_line=outer * inner + group * width, line_count=count, sweep=sweep, slab=slab,
            spacing=spacing, turned=where(is_turned, tasks, 0), is_across=is_across,
        )  # fmt: skip
        task.value += tasks
