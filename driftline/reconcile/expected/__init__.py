"""Adopt into a baseline what a deploy or a trusted program has changed, and nothing else.

In this package "the deploy" stands for either, and "foreign" drift is drift that anyone else has made.
"""
