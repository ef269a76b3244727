"""``whyflag show``."""

from whyflag.cli import options, printing


def show(model: options.Model) -> None:
    """Print what a saved model is, what it was fitted on, and how well it did."""
    from whyflag.jobs.showing import describe
    from whyflag.jobs.storage import load

    for paragraph in describe(load(model)):
        printing.say(paragraph, hanging="    ")
