"""The command line. A command's module imports only typer at the top, which keeps `--help` quick."""
