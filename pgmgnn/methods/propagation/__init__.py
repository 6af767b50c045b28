"""Message passing: one factor update, and the loop that runs it."""
