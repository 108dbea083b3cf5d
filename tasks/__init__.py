"""Built-in task folders: what agents may see."""
