"""A function as a Mermaid flowchart."""

import re

from clerkwork.fno.model import Constant, End, position_of
from clerkwork.fno.rdf.vocabulary import end_of
from clerkwork.fno.running.plans import Plan, Routine
from clerkwork.secrets.wrap import MASK


def _label(text: str) -> str:
    """Quoted, with entity codes for whatever Mermaid or HTML would act on."""
    return '"' + re.sub(r"[^\w .,+/-]", lambda match: f"#{ord(match[0])};", text or " ") + '"'


def flowchart(routine: Routine) -> str:
    function = routine.description
    lines = [f"in{i}([{_label(p.name)}])" for i, p in enumerate(function.parameters)]
    lines += [f"out{i}([{_label(o.name)}])" for i, o in enumerate(function.results)]
    if isinstance(routine, Plan):
        lines += _composition(routine)
    else:
        lines.append(f"step[{_label(end_of(function.iri))}]")
        lines += [f"in{i} --> step" for i in range(len(function.parameters))]
        lines += [f"step --> out{i}" for i in range(len(function.results))]
    return "\n    ".join(["flowchart LR", *lines]) + "\n"


def _composition(plan: Plan) -> list[str]:
    lines, nodes = [], {iri: f"step{number}" for number, iri in enumerate(plan.steps)}
    for iri, step in plan.steps.items():
        applied = step.routine.description.iri
        label = _label(end_of(iri) + (f" = {end_of(applied)}" if applied != iri else ""))
        lines.append(
            f"{nodes[iri]}{{{label}}}" if step.is_conditional else f"{nodes[iri]}[{label}]"
        )

    def place(end: End, is_source: bool) -> tuple[str, str, bool]:
        """The node, the name of its port where that tells something, and whether it is secret."""
        step = plan.steps.get(end.function)
        function = step.routine.description if step else plan.description
        is_output = is_source == (step is not None)
        ports = function.results if is_output else function.parameters
        port = ports[index := position_of(end.port, ports) or 0]
        if not step:
            return f"{'out' if is_output else 'in'}{index}", "", port.secret
        return nodes[step.iri], port.name if len(ports) > 1 else "", port.secret

    for number, edge in enumerate(plan.composition.edges):
        target, into, is_secret = place(edge.target, False)
        if isinstance(edge.source, Constant):
            source, out_of = (
                f"constant{number}[/{_label(MASK if is_secret else edge.source.text)}/]",
                "",
            )
        else:
            source, out_of, _ = place(edge.source, True)
        label = " to ".join(filter(None, (out_of, into)))
        lines.append(f"{source} -->{f'|{_label(label)}|' if label else ''} {target}")
    return lines
