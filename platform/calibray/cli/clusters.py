"""The commands for clusters: submit, status, logs, stop and node."""

from typing import TYPE_CHECKING, Annotated

import typer

from calibray.cli.jobs import Redo

if TYPE_CHECKING:
    from calibray.cluster.submission import Cluster, Submitted

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="What `submit` printed.")]
Url = Annotated[
    str, typer.Option("--address", metavar="URL", help="The cluster's Jobs API, such as http://HEAD:8265.")
]


@app.command()
def submit(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A YAML file, or a built-in job.")],
    address: Url,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A run folder that every node sees.", show_default="runs/JOB"),
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show the log, and exit with the job's status.")
    ] = False,
    redo: Redo = False,
) -> None:
    """Check a job, send it to a cluster with its code, and print its ID. Submitting it again resumes."""
    from calibray.studies.submission import submit_job

    sent = submit_job(job, address, overrides or (), out, redo)
    typer.echo(f"Submitted. The run folder is {sent.folder}.", err=True)
    if sent.paths:
        typer.echo(f"Only code travels: every node must see {', '.join(map(str, sent.paths))}.", err=True)
    typer.echo(sent.id)
    if wait:
        _follow(sent.cluster, sent.id)


@app.command()
def status(
    address: Url,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="One job.", show_default="all")] = None,
) -> None:
    """Say whether a submitted job is pending, running, succeeded, failed or stopped."""
    from calibray.cluster.submission import Cluster

    cluster = Cluster(address)
    for job in [cluster.status(id)] if id else cluster.jobs():
        typer.echo(_described(job))


@app.command()
def logs(
    id: Id,
    address: Url,
    wait: Annotated[bool, typer.Option("--wait", help="Go on to its end, and exit with its status.")] = False,
) -> None:
    """Print a submitted job's log."""
    from calibray.cluster.submission import Cluster

    cluster = Cluster(address)
    if wait:
        _follow(cluster, id)
    else:
        typer.echo(cluster.log(id), nl=False)


@app.command()
def stop(id: Id, address: Url) -> None:
    """Stop a submitted job. Submitting it again goes on from there."""
    from calibray.cluster.submission import Cluster

    typer.echo(_described(Cluster(address).stop(id)))


@app.command(context_settings={"ignore_unknown_options": True})
def node(
    options: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="OPTIONS", help="Those of `ray start`: --head or --address HOST:PORT, and more."
        ),
    ] = None,
) -> None:
    """Run one node of a cluster until Ctrl-C. It demands a token, and reports nothing to anyone."""
    from calibray.cluster.nodes import run_node

    raise typer.Exit(run_node(options or []))


def _follow(cluster: "Cluster", id: str) -> None:
    try:
        job = cluster.follow(id, lambda text: typer.echo(text, nl=False))
    except KeyboardInterrupt:
        typer.echo(f"The job goes on. To end it: calibray stop {id} --address {cluster.address}", err=True)
        raise
    typer.echo(_described(job), err=True)
    raise typer.Exit(job.exit_status or 0)


def _described(job: "Submitted") -> str:
    times = {"started": job.started, "ended": job.ended}
    facts = [f"{job.id}: {job.state}" + (f" with status {job.exit_status}" if job.state == "failed" else "")]
    facts += [f"{event} {time.astimezone():%Y-%m-%d %H:%M:%S}" for event, time in times.items() if time]
    return "; ".join(filter(None, [*facts, job.folder and f"run folder {job.folder}", job.cause]))
