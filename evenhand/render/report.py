from evenhand.analysis.results import Report

__all__ = ["Report"]
