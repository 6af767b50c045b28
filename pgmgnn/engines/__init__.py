"""The public classes, with their results, streams and pictures.

Only `adapter.py` knows pgmpy. The command line uses the engines without it.
"""
