"""Following a dynamic network one step at a time, in constant time and memory."""
