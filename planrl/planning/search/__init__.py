"""The compiled planners, and the parts that they share."""
