"""Which rung harms the model least, and where the harm arises, in a few lines."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...cluster.messages import counted, listed
from ...stats.gates import MOST_PERPLEXITY_RATIO
from ..reports.words import interval, number, percent

MOST_RUNGS = 4  # named in one clause
MOST_RANKED = 8
MOST_WIDTHS = 2

Row = dict[str, Any]


def output_findings(results: dict[str, Any]) -> list[str]:
    """The most needed first. Empty without `outputs` or a scan."""
    ranking = results["ranking"]
    if not ranking:
        return [*_scan(results)]
    by_width = [_contest(rows, bits) for bits, rows in _alike_in_bits(ranking)[:MOST_WIDTHS]]
    return [_ranked(results), *by_width[:1], *_scan(results), *_degraded(results), *by_width[1:]]


def _ranked(results: dict[str, Any]) -> str:
    ranking = results["ranking"]
    reference = results["rungs"][0]["name"]
    first = ranking[0]
    over = f"over {counted(first['tokens'], 'token')} of {counted(first['items'], 'item')}"
    if len(ranking) == 1:
        return (
            f"{first['rung']} is {number(first['kl'])} nats a token from {reference} in KL divergence (95% interval "
            f"{interval(first['kl_low'], first['kl_high'])}), {over}. It changes {percent(first['flip_rate'])} of the "
            f"likeliest tokens, and has {number(first['perplexity_ratio'], 4)} times the perplexity."
        )
    shown = ranking if len(ranking) <= MOST_RANKED else ranking[: MOST_RANKED - 2]
    rest = "" if shown is ranking else f", up to {_kl(ranking[-1])}, the last of {len(ranking)}"
    return f"KL divergence from {reference}, in nats a token {over}: {', '.join(map(_kl, shown))}{rest}."


def _kl(row: Row) -> str:
    bits = f" ({row['bits_per_weight']:.1f} bits)" if row["bits_per_weight"] else ""
    return f"{number(row['kl'], 2)} on {row['rung']}{bits}"


def _alike_in_bits(ranking: list[Row]) -> list[tuple[int, list[Row]]]:
    """Rungs with the same whole number of bits a weight, where there are several. The most contested come first."""
    by_bits = defaultdict(list)
    for row in ranking:
        if row["bits_per_weight"]:
            by_bits[math.floor(row["bits_per_weight"])].append(row)
    return sorted((entry for entry in by_bits.items() if len(entry[1]) > 1), key=lambda x: (-len(x[1]), x[0]))


def _contest(rows: list[Row], bits: int) -> str:
    best = rows[0]["rung"]
    among = f"Of the {len(rows)} rungs with {bits} to {bits + 1} bits a weight,"
    against = rows[1]["against"][best]
    following = f" The next, {rows[1]['rung']}, has {number(against['ratio'])} times its KL"
    if against["low"] is not None:
        following += f" (paired 95% interval {interval(against['low'], against['high'])})"
    closing = "" if against["ratio"] is None else f"{following}."
    tied = [row["rung"] for row in rows[1:] if row["rung"] in rows[0]["tied_with"]]
    if not tied:
        return f"{among} {best} harms the outputs least.{closing}"
    return f"{among} {best} has the least KL, but was not shown to differ from {listed(tied, MOST_RUNGS)}.{closing}"


def _scan(results: dict[str, Any]) -> Iterator[str]:
    rows = sorted(results["scan"], key=lambda row: -row["kl"])
    total = sum(row["kl"] for row in rows)
    if total:
        by_layer = isinstance(rows[0]["part"], int)
        named = (f"{'layer ' * by_layer}{x['part']} ({percent(x['kl'] / total, 0)})" for x in rows[:3])
        yield (
            f"With one {'layer' if by_layer else 'kind of module'} at a time in {rows[0]['rung']}, the parts' KL adds "
            f"up to {number(total, 2)}. The largest shares are those of {listed(named)}."
        )


def _degraded(results: dict[str, Any]) -> Iterator[str]:
    """Where there are contrasts, the ladder's findings name them."""
    failed = [gate["rung"] for gate in results["gates"] if not gate["passed"]]
    if failed and not results["contrasts"]:
        limit = f"over {MOST_PERPLEXITY_RATIO} times the reference's perplexity"
        yield f"Degraded, with {limit}: {listed(failed, MOST_RUNGS)}."
