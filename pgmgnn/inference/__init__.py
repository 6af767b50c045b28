"""The pgmpy face of the library: names in, names out."""
