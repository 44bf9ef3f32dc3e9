"""How often the right function or passage is found, and how much smaller a catalogue's prompt is.

    python benchmarks/search.py [--embeddings MODEL] [--only functions|passages|prompt]

These are counts, so the machine and its load do not matter. They need the public corpus.
"""

import argparse
import asyncio
import json
import os
import random
import tempfile
from pathlib import Path

import clerkwork as cw
from clerkwork.agents.prompt.retrieval import Query
from clerkwork.agents.search.catalogue import Catalogue
from clerkwork.agents.search.embeddings import Embeddings
from clerkwork.testing import Call, ScriptedModel

HERE = Path(__file__).resolve().parent
CORPUS = Path(os.environ.get("CLERKWORK_CORPUS", HERE.parent.parent / "shared" / "corpus"))


def corpus_functions(count=150):
    """Past the corpus's own 150, they come again under other names."""
    lines = (CORPUS / "tool-schemas" / "tool-schemas.jsonl").read_text().splitlines()
    functions = {}
    for number in range(count):
        copy, tool = number // len(lines), json.loads(lines[number % len(lines)])
        name = f"{tool['name']}_{copy}" if copy else tool["name"]
        contract = cw.Contract(name, tool["schema"], description=tool["description"] or "")
        functions[name] = cw.Function(contract, lambda **values: None)
    return functions


def requests():
    """For each half, the name of a function and a request for it."""
    lines = (HERE / "function_requests.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return {"tuned on": [(r[0], r[1]) for r in rows], "held out": [(r[0], r[2]) for r in rows]}


def report(what, hits):
    print(f"{what}: {sum(hits)} of {len(hits)}, {sum(hits) / len(hits):.1%}", flush=True)


def functions(ways):
    for way, embeddings in ways.items():
        catalogue = Catalogue("bench", corpus_functions(), embeddings)
        for half, pairs in requests().items():
            hits = [name in catalogue.find(request) for name, request in pairs]
            report(f"Function in the first five, {way}, {half}", hits)


def write_paragraphs(folder):
    """A file for each paragraph. Gives each question, with its article, file and answer."""
    articles = json.loads((CORPUS / "questions" / "xquad-en.json").read_text())["data"]
    questions = []
    for number, article in enumerate(articles):
        for place, paragraph in enumerate(article["paragraphs"]):
            (folder / (file := f"p{number}x{place}.txt")).write_text(paragraph["context"])
            for qa in paragraph["qas"]:
                questions.append((number, file, qa["question"], qa["answers"][0]["text"]))
    return questions


def passages(ways, folder):
    folder.mkdir()
    questions, chance = write_paragraphs(folder), random.Random(1)
    others = [chance.choice([q for q in questions if q[0] != own[0]]) for own in questions]
    cases = {
        "the question alone": [Query(q[2]) for q in questions],
        "after another subject": [
            Query(q[2], [other[3], other[2]]) for q, other in zip(questions, others, strict=True)
        ],
        "split in two, without the conversation": [Query(halves(q[2])[1]) for q in questions],
        "split in two": [Query(halves(q[2])[1], halves(q[2])[:1]) for q in questions],
    }
    for way, embeddings in ways.items():
        documents = cw.Documents(folder, embeddings=embeddings)
        for case, queries in cases.items():
            hits = [
                any(Path(p.source).name == file and answer in p.text for p in found)
                for (_, file, _, answer), query in zip(questions, queries, strict=True)
                for found in [documents.search(query, 4)]
            ]
            report(f"Recall at four, {way}, {case}", hits)


def halves(question):
    words = question.split()
    return " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])


async def prompt_sizes(journal):
    """With 500 functions, on a scripted model that searches once for each held-out request."""
    sizes = []

    def script(prompt):
        sizes.append(len(prompt.text))
        last = prompt.pieces[-1]
        searches = last.kind == "message" and prompt.tools[0].name == "find_functions"
        return Call("find_functions", {"query": last.text}) if searches else "Done."

    given = {"model": ScriptedModel(script), "functions": corpus_functions(500).values()}
    whole = cw.Agent("whole", limits=cw.Limits(functions=500), **given)
    searching = cw.Agent("searching", **given)
    async with cw.Clerk(journal, [whole, searching]) as clerk:
        await (await clerk.start(whole, "Hello")).result()
        for _, request in requests()["held out"]:
            await (await clerk.start(searching, request)).result()
    full, before, after = sizes[0], sizes[1], sizes[2::2]
    print(f"Characters of prompt with all 500 functions: {full:,}; before a search: {before:,}")
    for what, size in [("on average", sum(after) // len(after)), ("at most", max(after))]:
        print(f"After a search, {what}: {size:,}, {size / full:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", metavar="MODEL", help="measure with this model too")
    parser.add_argument("--only", choices=["functions", "passages", "prompt"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ways = {"words": None}
        if options.embeddings:
            ways["words and meaning"] = Embeddings(options.embeddings, index=f"{scratch}/index.db")
        if options.only in (None, "functions"):
            functions(ways)
        if options.only in (None, "passages"):
            passages(ways, Path(scratch, "paragraphs"))
        if options.only in (None, "prompt"):
            asyncio.run(prompt_sizes(Path(scratch, "runs.db")))


if __name__ == "__main__":
    main()
