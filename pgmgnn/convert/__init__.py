"""Between pgmpy's models and `FactorModel`."""
