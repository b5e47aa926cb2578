"""How good the machine's verdicts are, judged by the blind Measure sample."""

import polars as pl

from curation.audit.intervals import Estimate, estimate

VERDICTS = {"content_word": "Content word", "paraphrase": "Paraphrase", "final": "Final verdict"}
MEASURES = {
    "precision": "Of the pairs it drops, the share that are bad gold",
    "recall": "Of the bad gold, the share that it drops",
    "remaining_noise": "Of the pairs it keeps, the share that are bad gold",
    "good_lost": "Of the good gold, the share that it drops",
}


def truth(judged: pl.DataFrame) -> pl.DataFrame:
    """One row a pair, from `store.judgements.measured`. The first annotator's word stands unless a second one
    differs and the pair is settled: leaving disputes out would drop the hard cases from the sample."""
    pair = ("instruction_id", "tool_id")
    disputed = (pl.col("needed").n_unique().over(pair) > 1) & pl.col("settled").is_not_null()
    curated = (pl.col("added") | pl.col("unknown") | pl.col("final").is_not_null()).all().over("instruction_id")
    return (
        judged.with_columns(needed=pl.when(disputed).then("settled").otherwise("needed"))
        .filter(pl.col("reviewed") == pl.col("reviewed").min().over("instruction_id"))
        .filter(curated)
    )


def shares() -> dict[str, tuple[pl.Expr, pl.Expr]]:
    """Each share's hits and cases within one instruction."""
    needed, added, unknown = pl.col("needed"), pl.col("added"), pl.col("unknown")
    ruled = ~added & ~unknown
    one = pl.len() > 0

    def of_pairs(hit: pl.Expr, case: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        return (ruled & case & hit).sum(), (ruled & case).sum()

    found = {
        "gold_set_right": ((pl.col("final").fill_null(False) == needed).all(), one),
        "raw_gold_set_right": ((needed != added).all(), one),
        "missing_tool": ((needed & added).any(), one),
        "raw_noise": of_pairs(~needed, ruled),
    }
    for verdict in VERDICTS:
        kept = pl.col(verdict)
        found |= {
            f"{verdict}.precision": of_pairs(~needed, ~kept),
            f"{verdict}.recall": of_pairs(~kept, ~needed),
            f"{verdict}.remaining_noise": of_pairs(~needed, kept),
            f"{verdict}.good_lost": of_pairs(~kept, needed),
        }
    return found


def estimates(pairs: pl.DataFrame, population: int) -> dict[str, Estimate | None]:
    """From rows as `truth` gives them, sampled out of `population` instructions."""
    wanted = shares()
    counts = pairs.group_by("instruction_id", maintain_order=True).agg(
        **{f"{name} hits": hits for name, (hits, _) in wanted.items()},
        **{f"{name} cases": cases for name, (_, cases) in wanted.items()},
    )
    return {name: estimate(counts[f"{name} hits"], counts[f"{name} cases"], population) for name in wanted}
