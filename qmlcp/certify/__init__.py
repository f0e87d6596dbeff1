"""Estimators and models brought together in a Certificate."""
