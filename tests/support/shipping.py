"""The shipping desk that `clerkwork init` writes, and its six questions."""

from clerkwork.folder.code import targets_in
from clerkwork.folder.layout import TEMPLATES

(quote_shipping,) = targets_in(TEMPLATES / "desk" / "functions" / "shipping.py")

INPUT = {"express": True, "api_key": "k-123", "oauth_token": "t-456", "volume": 2500}
DIALOGUE = [
    ("missing", ["air", "sea", "road"], "air"),
    ("missing", ["weight"], "6000"),
    ("correct", ["weight", "5000"], "4500"),
    ("lower", ["volume", "7000", "6000", "1500"], "1500"),
    ("follow-up", ["customs code", "express"], "HS-42"),
    ("choose", ["API key", "oauth token"], "api_key"),
]
FINAL = {
    "express": True,
    "api_key": "k-123",
    "volume": 1500,
    "mode": "air",
    "weight": 4500,
    "customs_code": "HS-42",
}
