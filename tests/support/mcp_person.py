"""Someone at an MCP client, who fills in forms from a list."""

from mcp import types

_INPUTS = {"type", "title", "description", "enum", "enumNames", "items", "format"}
_BOUNDS = {"minimum", "maximum", "minLength", "maxLength"}


def check_is_flat(schema):
    for field in schema["properties"].values():
        assert field.keys() <= _INPUTS | _BOUNDS
        assert field["type"] in ("string", "number", "integer", "boolean", "array")
        assert all(isinstance(choice, str) for choice in field.get("enum", ()))
        if field["type"] == "array":
            assert field["items"].keys() == {"type", "enum"}


class Person:
    """Each reply is a form's content, or the action "decline" or "cancel"."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.shown = []

    async def __call__(self, context, params):
        check_is_flat(params.requested_schema)
        self.shown.append(params)
        reply = self.replies.pop(0)
        if isinstance(reply, str):
            return types.ElicitResult(action=reply)
        return types.ElicitResult(action="accept", content=reply)

    @property
    def fields(self):
        return [list(params.requested_schema["properties"]) for params in self.shown]


SHIPPING_FORMS = [
    {"mode": "air", "weight": 6000},
    {"weight": 4500},
    {"volume": 1500, "customs_code": "HS-42", "choice": "api_key"},
]
