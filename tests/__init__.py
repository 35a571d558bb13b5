"""A regular package, since one of the examples' dependencies installs a package of this name."""
