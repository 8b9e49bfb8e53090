"""The one table of cases, which feeds the report, asv and pytest-benchmark."""

from . import arrays, cluster, fits, models, resources, sweep

GROUPS = {
    group.name: group
    for module in (arrays, models, fits, cluster, resources, sweep)
    for group in module.GROUPS
}


def samples(group):
    return [case for case in group.cases if case.is_sample] or group.cases[:1]
