"""Both judgements beside their baselines, gold filters and leak flags: `python -m benchmarks.judgements`."""

from benchmarks import gold_filter, leaks

if __name__ == "__main__":
    gold_filter.main()
    print()
    leaks.main()
