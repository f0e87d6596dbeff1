"""The former name of ``splitting``, until ``measurement`` has followed."""

from qmlcp.hardware.jobs.splitting import JobSplit as Schedule

__all__ = ["Schedule"]
