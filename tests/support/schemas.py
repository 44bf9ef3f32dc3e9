"""Short ways to write the schemas, contracts and dialogues of tests."""

import clerkwork as cw

TEXT, NUMBER, WHOLE, FLAG = ({"type": kind} for kind in ("string", "number", "integer", "boolean"))
SECRET = {"type": "string", "format": "password"}


def record(required="", /, **fields):
    return {"type": "object", "properties": fields, "required": required.split()}


def list_of(items, **more):
    return {"type": "array", "items": items, **more}


def contract(required="", /, *rules, **fields):
    return cw.Contract("test", record(required, **fields), rules)


def asking(schema):
    """A form with one question, for `x`."""
    return cw.Form(contract("x", x=schema))


def after(form, *replies):
    """Each reply goes through a snapshot, as it does in a run."""
    for reply in replies:
        form = cw.Form.resume(form.contract, form.snapshot()).answer(reply)
    return form


def finished(form, *replies):
    form = after(form, *replies)
    assert form.question is None, form.question
    assert form.contract.violations(form.values) == []
    return form.values
