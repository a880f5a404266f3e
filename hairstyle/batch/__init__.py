"""Running a stage over many photos: resumable, on this machine or on a Ray cluster."""

from hairstyle.batch.runner import Report, run

__all__ = ["Report", "run"]
