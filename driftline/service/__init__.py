"""What commands ask of a state directory. It runs inside the daemon if there is one, else in the command."""
