"""What the sensors wait for, and the trigger that waits on their behalf."""
