"""Exact tools for states held in full: Pauli tensors, subset purities and the sampler.

A state is a vector (2^N,) or a density matrix (2^N, 2^N) in Qiskit's order: qubit q is bit q of
the index. Import from the modules, so that numba loads only where it is used.
"""
