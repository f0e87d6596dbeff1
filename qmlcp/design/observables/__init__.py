"""Schedules for observables: which settings to measure, how often, and with which weights."""
