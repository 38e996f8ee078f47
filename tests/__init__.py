"""A regular package, so that a library which installs one called `tests` cannot hide it from workers."""
