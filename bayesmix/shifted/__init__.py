"""The shifted mixture of van der Hoeven, Zhivotovskiy and Cesa-Bianchi, by sequential Monte Carlo."""
