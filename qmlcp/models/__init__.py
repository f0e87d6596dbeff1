"""The learned certifier: its data sets, network, training and shipped weights."""
