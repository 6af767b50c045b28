"""From a question to its answer: one planner, and one executor that runs its plans."""
