"""The learned certifier: the LTL network, its training, its calibration and its domain guard."""
