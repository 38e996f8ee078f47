"""From a file or a data frame to columns of numbers, dates and categories. Nothing here knows of a target."""
