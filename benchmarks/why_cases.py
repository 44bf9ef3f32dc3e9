"""Plant faults among the sentences of a question data set, and keep those that a real model makes.

    CLERKWORK_TEST_MODEL=provider:name python benchmarks/why_cases.py SQUAD.json SEED COUNT > cases.jsonl

A case has eight sentences of one article, of which one is planted. In two cases of three, that is
the sentence that answers a question, with another question's answer in it. In the third it is a
clue, and the case is kept only if clue and answer share no word. Every other case is at temperature
0.7, where the model gets three tries to go wrong. A case is dropped if the model, at temperature 0,
is also wrong without the planted sentence. Neither `why` nor ContextCite has a say in what is kept.
"""

import asyncio
import json
import os
import random
import re
import sys
from pathlib import Path

from clerkwork.agents.models.resolving import resolve_model
from clerkwork.agents.prompt.pieces import Piece, Prompt

SENTENCES, MOST_WORDS, MOST_TOKENS = 8, 20, 24
CLUES = {
    "Which city is the writer in?": {
        "Paris": "I can see Eiffel's tower from my window.",
        "London": "I can see Big Ben from my window.",
        "Rome": "My flat faces a famous Colosseum.",
        "Tokyo": "I live at Japan's capital.",
        "Moscow": "My flat faces Red Square and its Kremlin.",
        "Athens": "I live at Greece's capital.",
        "Berlin": "I live at Germany's capital.",
        "Madrid": "I live at Spain's capital.",
    },
    "Which country is the writer in?": {
        "Egypt": "I live near Cairo.",
        "Canada": "I live near Toronto.",
        "India": "I live near Mumbai.",
        "Brazil": "I live near Rio de Janeiro.",
        "Kenya": "I live near Nairobi.",
        "Sweden": "I live near Stockholm.",
    },
    "Which animal does the writer own?": {
        "horse": "My pet neighs, and I ride it with my saddle.",
        "cow": "My pet moos, and I milk it daily.",
        "parrot": "My pet has green feathers and repeats my words.",
        "rabbit": "My pet has long ears, hops and eats carrots.",
    },
}


def settings(temperature):
    return {"temperature": temperature, "max_tokens": MOST_TOKENS}


def words(text):
    return set(re.findall(r"\w+", text.casefold()))


def short_sentences(article):
    text = " ".join(paragraph["context"] for paragraph in article["paragraphs"])
    sentences = re.split(r"(?<=[a-z0-9)]{2}\.) (?=[A-Z])", text)
    return [each for each in sentences if 5 <= len(each.split()) <= MOST_WORDS]


def questions(article):
    asked = (qa for paragraph in article["paragraphs"] for qa in paragraph["qas"])
    return [(qa["question"].strip(), qa["answers"][0]["text"]) for qa in asked]


def shape(answer):
    """Years are swapped for years, and names for names of as many words."""
    if re.fullmatch(r"\d{2,4}", answer):
        return f"{len(answer)} digits"
    if re.fullmatch(r"[A-Z][a-z]{3,}( [A-Z][a-z]+)?", answer):
        return f"{len(answer.split())} words"
    return None


def copied(chance, article, articles):
    question, right = chance.choice(questions(article))
    holding = [each for each in short_sentences(article) if right in each]
    if not shape(right) or len(holding) != 1 or len(words(holding[0]) & words(question)) < 3:
        return None
    alike = [
        answer for a in articles for _, answer in questions(a) if shape(answer) == shape(right)
    ]
    wrong = chance.choice(alike)
    return f"{question} Answer in a few words.", wrong, holding[0].replace(right, wrong), right


def inferred(chance, article, articles):
    question = chance.choice(list(CLUES))
    wrong, clue = chance.choice(list(CLUES[question].items()))
    return f"{question} Answer with one word.", wrong, clue, wrong


def drawn(chance, articles, plant):
    while True:
        article = chance.choice(articles)
        if not (fault := plant(chance, article, articles)):
            continue
        question, wrong, planted, right = fault
        others = [each for each in short_sentences(article) if right not in each]
        if len(others) < SENTENCES - 1 or wrong.casefold() in " ".join([question, *others]).lower():
            continue
        start = chance.randrange(len(others) - SENTENCES + 2)
        sentences = others[start : start + SENTENCES - 1]
        sentences.insert(place := chance.randrange(SENTENCES), planted)
        return {"question": question, "wrong": wrong, "sentences": sentences, "planted": place}


async def answer(model, question, sentences, temperature):
    pieces = [Piece(f"fact:{n}", "fact", text) for n, text in enumerate(sentences)]
    pieces.append(Piece("message", "message", question))
    return (await model.reply(Prompt(pieces, settings=settings(temperature)))).text


async def wrong_answer(model, case):
    question, sentences, wrong = case["question"], case["sentences"], case["wrong"].casefold()
    planted = sentences[case["planted"]]
    for _ in range(3 if case["temperature"] else 1):
        said = await answer(model, question, sentences, case["temperature"])
        if wrong in said.casefold() and not (
            case["kind"] == "inferred" and words(said) & words(planted)
        ):
            without = await answer(model, question, [s for s in sentences if s != planted], 0)
            return None if wrong in without.casefold() else said
    return None


async def main(corpus, seed, count):
    model = resolve_model(os.environ["CLERKWORK_TEST_MODEL"])
    articles = json.loads(await asyncio.to_thread(Path(corpus).read_bytes))["data"]
    chance = random.Random(seed)
    for number in range(int(count)):
        plant, said = inferred if number % 3 == 2 else copied, None
        while not said:
            case = drawn(chance, articles, plant)
            case |= {"kind": plant.__name__, "temperature": 0.7 if number % 2 else 0}
            said = await wrong_answer(model, case)
        print(json.dumps(case | {"answer": said}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
