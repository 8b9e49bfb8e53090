"""The demo, and the baselines and clock that it shares with the benchmarks."""
