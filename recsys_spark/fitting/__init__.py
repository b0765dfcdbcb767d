"""The training set, and the blocks and sweeps that iterative models are fitted by."""
