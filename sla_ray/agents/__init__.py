"""The agents that advise and work, behind one small Protocol."""
