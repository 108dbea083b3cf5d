"""What people read: the terminal view and data frames."""
