"""Running trials: the workers, the clocks, and the record of what each trial depended on."""
