"""SMP for counts: Mourtada's (34) on 0, …, `max_count`, from a few virtual fits along a path in y."""
