"""The questions, each in a short file that says what it needs from a method. None sees a name."""
