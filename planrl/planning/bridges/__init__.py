"""Ties to other planning libraries. Each module imports its library, so import it only on use."""
