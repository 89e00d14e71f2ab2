"""Metrics, volumes and pictures of results."""
