"""`clerkwork show`."""

from clerkwork.cli.app import HERE, AsJson, Dir, Journal, RunId, command, looking, print_json
from clerkwork.cli.terminal import local_time, say


@command()
async def show(
    run_id: RunId, folder: Dir = HERE, journal: Journal = None, as_json: AsJson = False
) -> None:
    """Show a run and its timeline."""
    from clerkwork.journal.events import dumps

    async with looking(folder, journal) as clerk:
        run = await clerk.get(run_id)
        state, events = await run.state(), await run.events()
    if as_json:
        print_json(state.to_json() | {"events": [event._asdict() for event in events]})
        return
    say(f"{state.id}  {state.name}  {state.status}", "bold")
    for event in events:
        data = event.data
        detail = data["question"]["text"] if "question" in data else dumps(data)
        say(f"{local_time(event.at)}  {event.type:<18} {detail[:200]}")
    for question in state.questions:
        say(f"Open ({question.id}): {question.text}", "yellow")
