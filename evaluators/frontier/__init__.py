"""The four FrontierSWE ports, from the user's own checkout."""
