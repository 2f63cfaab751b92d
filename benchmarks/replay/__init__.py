"""Steering on real generators' pictures, which a loopback service replays. See docs/benchmarks.md."""
