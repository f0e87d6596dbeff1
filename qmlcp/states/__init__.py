"""The State, which serves as target, theory, guess and simulator, and its kinds.

``state`` says what every kind gives, and ``targets`` makes one of what a user has. Arrays are in
Qiskit's order: qubit q is bit q of the index. Import from the modules, so that numba, Stim and
Qiskit load only where they are used.
"""
