"""Diverse prototype selection (DPS), and the baselines that its paper compares it with."""
