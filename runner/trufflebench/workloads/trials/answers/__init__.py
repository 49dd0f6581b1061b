"""Scoring the trials' answers without knowing whose they are. docs/answers.md describes it."""
