"""The command that reads a published dataset."""

import click

from ... import jobs
from .printing import json_option, show_run


@click.command("import")
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@click.option("--experiment", required=True, metavar="FILE", help="The experiment's text protobuf.")
@click.option("--batteries", required=True, metavar="DIR", help="The folder of its batteries.")
@click.option("--perplexity", metavar="FILE", help="JSON with each condition's perplexity, for the capability gate.")
@click.option("--out", required=True, metavar="DIR", help="A folder or s3://BUCKET/PREFIX.")
@json_option
def import_dataset(
    bundles: tuple[str, ...], experiment: str, batteries: str, perplexity: str | None, out: str, as_json: bool
) -> None:
    """Check and store a dataset in the ladder study's release format, and analyse its behaviour.

    Each BUNDLE is a RecordBundle file, or a folder of .pb files.
    """
    results = jobs.import_dataset(bundles, experiment=experiment, batteries=batteries, perplexity=perplexity, out=out)
    show_run(out, results, as_json)
