"""Decides which operator runs, by the cost-to-go. It sees skills through their interface."""
