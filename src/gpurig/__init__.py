"""Provision GPU machines over SSH."""
