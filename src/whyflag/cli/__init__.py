"""The command line. Each command parses, calls a job and prints; jobs are imported late."""
