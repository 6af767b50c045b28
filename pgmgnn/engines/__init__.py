"""The engines without pgmpy: names in, names out. The command line uses them as they are."""
