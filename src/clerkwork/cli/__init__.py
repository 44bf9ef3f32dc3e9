"""The command line."""

from clerkwork.cli.app import app


def main() -> None:
    app(prog_name="clerkwork")
