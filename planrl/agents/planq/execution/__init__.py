"""Follows a plan and prices its operators. It knows skills by their interface alone."""
