"""The certification service: labs upload records over HTTP, and get certificates back.

``qmlcp serve`` starts it, and ``qmlcp.service.server.serve`` is the same in Python.
"""
