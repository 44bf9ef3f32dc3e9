"""Someone who answers a form from its questions alone, without seeing the contract."""

import json
import math
import re

import jsonschema_rs

import clerkwork as cw

FORMATS = {
    "date": "2027-01-05",
    "date-time": "2027-01-05T14:30:00Z",
    "time": "14:30:00Z",
    "email": "name@example.com",
    "uri": "https://example.com/page",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
}
JUNK = [None, True, -7, 1e12, 2.5, "", "?? junk", "x" * 400, [], [None, {}], {}, {"stray": 1}]


def text_matching(pattern, chance):
    def spell(tree):
        return "".join(piece(str(kind), detail) for kind, detail in tree)

    def piece(kind, detail):
        if kind == "LITERAL":
            return chr(detail)
        if kind == "RANGE":
            return chr(chance.randint(*detail))
        if kind == "IN":
            return "a" if str(detail[0][0]) == "NEGATE" else spell([chance.choice(detail)])
        if kind.endswith("REPEAT"):
            low, high, tree = detail
            return "".join(spell(tree) for _ in range(chance.randint(low, min(high, low + 3))))
        if kind == "BRANCH":
            return spell(chance.choice(detail[1]))
        return (
            spell(detail[-1])
            if kind == "SUBPATTERN"
            else {"AT": "", "CATEGORY": "1"}.get(kind, "a")
        )

    return spell(re._parser.parse(pattern))


def attempt(schema, chance):
    if "enum" in schema:
        return chance.choice(schema["enum"])
    if "anyOf" in schema:
        return attempt(chance.choice(schema["anyOf"]), chance)
    kind = schema.get("type", "string")
    if kind == "boolean":
        return chance.random() < 0.5
    if kind == "array":
        least = schema.get("minItems", 0)
        return [attempt(schema["items"], chance) for _ in range(chance.randint(least, least + 2))]
    if kind == "string":
        if "pattern" in schema:
            return text_matching(schema["pattern"], chance)
        word = f"word{chance.randrange(100)}".ljust(schema.get("minLength", 0), "x")
        return FORMATS.get(schema.get("format"), word[: schema.get("maxLength")])
    most = schema.get("maximum", schema.get("exclusiveMaximum"))
    least = schema.get("minimum", schema.get("exclusiveMinimum", min(0, most or 0)))
    near = [math.ceil(least) + step * schema.get("multipleOf", 1) for step in range(3)]
    return chance.choice(
        [*near, least, (least + most) / 2 if most is not None and most < 9 else least]
    )


def reply_to(question, chance):
    """A reply that fits the question's schema, typed out half of the time."""
    if question.choices:
        reply = chance.choice(question.choices)
    else:
        fits = jsonschema_rs.validator_for(question.schema, validate_formats=True).is_valid
        attempts = (attempt(question.schema, chance) for _ in range(300))
        reply = next(filter(fits, attempts), None)
        assert reply is not None, f"no valid answer to {question}"
    return reply if isinstance(reply, str) or chance.random() < 0.5 else json.dumps(reply)


def fill_in(contract, values, chance, most=300, language=None):
    """The finished form, and the dialogue. Each reply goes to a form resumed from its snapshot."""
    form, dialogue = cw.Form(contract, values, language=language), []
    while question := form.question:
        assert len(dialogue) < most, dialogue[-6:]
        dialogue.append((question, reply := reply_to(question, chance)))
        form = cw.Form.resume(contract, form.snapshot()).answer(reply)
    return form, dialogue


def spoiled(schema, chance, root=None, depth=0):
    """Values in roughly the schema's shape, with optional fields, junk and misspellings."""
    root = root or schema
    if not isinstance(schema, dict) or depth > 7 or (depth and chance.random() < 0.2):
        return chance.choice(JUNK)
    if "$ref" in schema:
        return spoiled(root["$defs"][schema["$ref"].rpartition("/")[2]], chance, root, depth + 1)
    branches = [b for key in ("oneOf", "anyOf", "allOf") for b in schema.get(key, ())]
    if branches and ("properties" not in schema or (depth and chance.random() < 0.2)):
        return spoiled(chance.choice(branches), chance, root, depth + 1)
    if "properties" in schema:
        return {
            name + "s" * (chance.random() < 0.05): spoiled(field, chance, root, depth + 1)
            for name, field in schema["properties"].items()
            if chance.random() < 0.6
        }
    if "items" in schema:
        return [
            spoiled(schema["items"], chance, root, depth + 1) for _ in range(chance.randrange(3))
        ]
    return chance.choice([*schema.get("enum", ()), schema.get("const", "word"), 1])
