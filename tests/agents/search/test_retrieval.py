"""Retrieval with the conversation, and by meaning. The embedding model is a real one."""

import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from support.agents import Script, ids
from support.doomed_catalogue import counting, die_while_indexing, exit_code_of

import clerkwork as cw
from clerkwork.agents import Embeddings
from clerkwork.agents.search import embeddings as module
from clerkwork.errors import ContractError, MissingExtra, RunFailed, UsageError
from clerkwork.folder import open_folder
from clerkwork.testing import Call

MODEL = "Xenova/all-MiniLM-L6-v2"


def write(folder, **texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.md").write_text(text)
    return folder


def texts_for(documents, query):
    return [passage.text for passage in documents.search(query, 9)]


def test_names_that_start_with_an_underscore_or_a_dot_are_ignored(tmp_path):
    folder = write(tmp_path / "_own", a_b="zebra", _draft="zebra 1", **{".h": "zebra 2"})
    write(folder / "_old", x="zebra 3")
    assert texts_for(cw.Documents(folder), "zebra") == ["zebra"]


def test_a_file_that_cannot_be_read_is_left_out_with_one_warning(tmp_path, caplog):
    documents = cw.Documents(write(tmp_path, hours="Open at nine.", menu="Open sandwiches."))
    assert len(texts_for(documents, "open")) == 2
    (tmp_path / "menu.md").write_bytes("Open café".encode("cp1252"))
    (tmp_path / "loop.md").symlink_to("loop.md")
    (tmp_path / os.fsdecode(b"caf\xe9.md")).write_text("Open")
    assert texts_for(documents, "open") == texts_for(documents, "open") == ["Open at nine."]
    assert len(caplog.messages) == 3 and "menu.md is not UTF-8" in caplog.text
    write(tmp_path, menu="Open buffet.")
    assert texts_for(documents, "buffet") == ["Open buffet."]


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(tmp_path):
    documents = cw.Documents(write(tmp_path, hours="Open at nine."))
    before = (file := tmp_path / "hours.md").stat()
    assert texts_for(documents, "open") == ["Open at nine."]
    # A file system's clock moves in ticks.
    time.sleep(0.02)
    file.write_text("Open at five.")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert texts_for(documents, "open") == ["Open at five."]


@pytest.mark.parametrize("given", ["handbook", ["a.md"], True, len, cw.Documents])
def test_what_is_no_retriever_is_refused_at_once(given):
    with pytest.raises(ContractError, match=r"cw.Documents\(folder\)"):
        cw.Agent("desk", model=Script(), retrieval=given)


async def test_a_follow_up_is_searched_with_what_came_before_and_a_new_subject_wins(tmp_path):
    texts = {
        f"{thing}-{topic}": f"About the {topic} of a {thing}."
        for thing in ("kettle", "toaster", "lamp")
        for topic in ("price", "warranty", "weight")
    }
    documents = cw.Documents(write(tmp_path / "d", **texts))
    agent = cw.Agent(
        "desk", model=Script("Well."), retrieval=documents, limits=cw.Limits(passages=1)
    )
    found = []
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        for text in ("The kettle's warranty?", "And a toaster?", "What is the price of a lamp?"):
            await (run := await clerk.start(agent, text, conversation="c")).result()
            (note,) = (await run.timeline()).entries[0].notes
            found.append((note.kind, note.text))
    names = ["kettle-warranty", "toaster-warranty", "lamp-price"]
    assert found == [("retrieved", f"d/{name}.md:1") for name in names]


async def test_a_retriever_of_ones_own_gets_the_latest_lines_as_the_model_saw_them(tmp_path):
    queries = []

    class Own:
        def search(self, query, limit, call):
            queries.append(query)
            return []

    agent = cw.Agent("desk", model=Script("A", "B" * 999, "C"), retrieval=Own())
    redact = lambda text: text.replace("Ana", "[name]")  # noqa: E731
    async with cw.Clerk(tmp_path / "runs.db", [agent], redact=redact) as clerk:
        for text in ("One", "I am Ana", "Three", "Four"):
            await (await clerk.start(agent, text, conversation="c")).result()
    assert queries[:2] == ["One", "I am [name]\nA\nOne"]
    assert queries[3].message == "Four"
    assert queries[3].earlier == ("C", "Three", "B" * 300, "I am [name]")


async def test_a_folder_ranks_passages_and_functions_by_meaning(tmp_path, model_folder):
    write(
        tmp_path / "documents", a="We open at nine.", b="Refunds take a week.", c="Dogs may enter."
    )
    (tmp_path / "functions").mkdir()
    names = ["send_parcel", "cancel_order", "reserve_hotel"]
    code = "".join(f"@cw.function\ndef {name}() -> None: ...\n" for name in names)
    (tmp_path / "functions" / "all.py").write_text(f"import clerkwork as cw\n{code}")
    settings = f'embeddings = "{model_folder}"\n[limits]\npassages = 1\nfunctions = 2'
    (tmp_path / "agent.toml").write_text(settings)
    model = Script(Call("find_functions", {"query": "somewhere to sleep tonight"}), "Soon.")
    async with (
        open_folder(tmp_path, model=model) as folder,
        cw.Clerk(tmp_path / "runs.db", folder.targets) as clerk,
    ):
        await (await clerk.start(folder.agent, "When do I get my money back?")).result()
    assert ids(model.prompts[0].pieces)[0] == "passage:documents/b.md:1"
    assert model.prompts[1].tools[1].name == "reserve_hotel"
    stored = (tmp_path / ".clerkwork" / "embeddings.db").read_bytes()
    assert b"Refunds" not in stored and b"money" not in stored


def test_the_index_survives_a_kill_and_follows_edits(tmp_path, model_folder):
    folder = write(tmp_path / "d", **{f"n{number}": f"Rule {number}." for number in range(40)})
    index = tmp_path / "index.db"
    assert exit_code_of(die_while_indexing, folder, model_folder, index) == -signal.SIGKILL
    batches = counting(embeddings := Embeddings(model_folder, index=index))
    documents = cw.Documents(folder, embeddings=embeddings)
    assert documents.search("Rule 39", 1)[0].text == "Rule 39."
    write(folder, n0="Puppies are welcome.")
    (folder / "n1.md").unlink()
    assert documents.search("dog", 1)[0].text == "Puppies are welcome."
    assert cw.Documents(folder, embeddings=embeddings).search("dog", 1)[0].source == "d/n0.md"
    assert batches == [8, 1]
    with closing(sqlite3.connect(index)) as database:
        assert database.execute("SELECT count(*) FROM vectors").fetchone() == (39,)
    assert cw.Documents(write(tmp_path / "empty"), embeddings=embeddings).search("dog", 1) == []
    index.write_text("Not a database, but long enough to be read as one. " * 9)
    with pytest.raises(UsageError, match="Delete it to have it built again"):
        cw.Documents(folder, embeddings=embeddings).search("dog", 1)


async def test_a_model_that_cannot_be_loaded_fails_the_run_and_says_so(tmp_path):
    @cw.function
    def pay() -> None: ...

    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx" / "model.onnx").write_text("broken")
    model, limits = Script(Call("find_functions", {"query": "pay"}), "No."), cw.Limits(functions=0)
    agent = cw.Agent("desk", model=model, functions=[pay], limits=limits, embeddings=str(tmp_path))
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        with pytest.raises(RunFailed, match=r"The embedding model .* cannot be loaded"):
            await (await clerk.start(agent, "Pay")).result()


def test_mistakes_are_named_before_any_search(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="takes a model's name"):
        cw.Documents(tmp_path, embeddings=True)
    with pytest.raises(UsageError, match="There is no embedding model at"):
        cw.Documents(tmp_path, embeddings="./models/small")
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match="embeddings"):
        cw.Documents(tmp_path, embeddings=MODEL)
