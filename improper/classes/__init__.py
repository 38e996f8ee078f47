"""SMP for classes: the virtual fits of Mourtada's (33), each to a proved tolerance."""
