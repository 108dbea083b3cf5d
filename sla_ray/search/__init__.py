"""The search rules and prompts. No Ray, no processes, no clock."""
