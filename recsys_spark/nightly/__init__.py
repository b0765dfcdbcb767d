"""The nightly job: its run, its checks and its store of runs."""
