"""Threads, task scheduling, progress bars and atomic writes, for every layer."""
