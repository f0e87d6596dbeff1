"""The gate-sequence generator of Wu et al.: its network, training and evaluation."""
