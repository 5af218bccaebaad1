"""What people read: the console, plots and self-contained HTML."""
