"""Checks that a record is what the estimators take it for."""
