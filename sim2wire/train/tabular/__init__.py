"""Tabular methods: bandits, planning, prediction, SARSA and Q-learning.

Import each from its own module. This file imports none of them, because planning needs scipy and
the rest of training does not.
"""
