"""Supervised learners, which the default method and those that wrap a learner share."""
