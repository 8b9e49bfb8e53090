"""Runs groups of cases, and prints their ratios as Markdown tables."""

import traceback
from statistics import geometric_mean

from fastlogit._demo.clock import duration, figure

from .arrival import GAP, STALLED
from .case import COPY, OURS


def fastest(scores):
    """The best peer that arrived. Failing that, the lowest bound of those that might yet have."""
    peers = {name: score for name, score in scores.items() if name not in (OURS, COPY)}
    ranks = {name: (s.is_bound, s.note.startswith(STALLED), s.value) for name, s in peers.items()}
    return min(ranks, key=ranks.get, default=None)


def measure(case, with_peers=True):
    """One row, as plain data."""
    with case.race() as race:
        scores, facts = race.run(with_peers), race.facts()
    peer = fastest(scores)
    faults = [f"{name} DISAGREES" for name, score in scores.items() if score.note == "DISAGREES"]
    return {
        "case": case.name,
        "scores": {name: score._asdict() for name, score in scores.items()},
        "peer": peer,
        "ratio": peer and scores[peer].value / scores[OURS].value,
        "facts": facts,
        "faults": faults + ["MISSED the gap"] * (facts.get("gap", 0) > GAP),
    }


def _line(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def _amount(value, unit):
    return duration(value) if unit == "seconds" else f"{figure(value / 1e6)} MB"


def _ratio_to(name, row):
    return row["scores"][name]["value"] / row["scores"][OURS]["value"] if name in row["scores"] else None


def _cells(row, group):
    theirs, cells = row["scores"].get(row["peer"]), ["-"] * 3
    notes = [
        f"{name} {value:{',' if isinstance(value, int) else '.4g'}}" for name, value in row["facts"].items()
    ]
    if theirs:
        mark = ">" * theirs["is_bound"]
        ratio = f"{mark}{figure(row['ratio'])}x"
        cells = (
            row["peer"],
            mark + _amount(theirs["value"], group.unit),
            f"**{ratio}**" if row["ratio"] < 1 else ratio,
        )
        notes += [f"peer: {theirs['note']}"] * (theirs["note"] not in ("", "DISAGREES"))
    beside = [f"{figure(ratio)}x" if (ratio := _ratio_to(name, row)) else "-" for name in group.beside]
    ours = _amount(row["scores"][OURS]["value"], group.unit)
    return row["case"], ours, *cells, *beside, "; ".join(notes + row["faults"])


def _summarise(rows, group):
    rows = [row for row in rows if row.get("ratio")]
    if len(rows) < 2:
        return
    worst, behind = min(rows, key=lambda row: row["ratio"]), sum(row["ratio"] < 1 for row in rows)
    mark = ">" * any(row["scores"][row["peer"]]["is_bound"] for row in rows)
    print(f"\nGeometric mean {mark}{figure(geometric_mean(row['ratio'] for row in rows))}x;", end=" ")
    print(f"worst {figure(worst['ratio'])}x ({worst['case']}); behind on {behind} of {len(rows)}.")
    for name in group.beside:
        if name != COPY and (ratios := [ratio for row in rows if (ratio := _ratio_to(name, row))]):
            print(f"Against {name}: mean {figure(geometric_mean(ratios))}x, worst {figure(min(ratios))}x.")


def run_group(group, cases, with_peers):
    """Print each row as it finishes, and yield it. A case that fails does not end the run."""
    header = ["case", OURS, "best peer", "peer's", "ratio", *(f"vs {name}" for name in group.beside), "notes"]
    print(f"\n### {group.title} (`{group.name}`)\n")
    _line(*header)
    _line(*["---"] * len(header))
    rows = []
    for case in cases:
        try:
            rows.append(measure(case, with_peers))
            _line(*_cells(rows[-1], group))
        except Exception as error:
            traceback.print_exc()
            rows.append({"case": case.name, "faults": [f"FAILED: {type(error).__name__}"]})
            _line(case.name, *["-"] * (len(header) - 2), *rows[-1]["faults"])
        yield rows[-1]
    _summarise(rows, group)
