"""Evaluation and calibration of rule weights on labelled variants."""
