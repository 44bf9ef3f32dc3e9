from support import clerkwork_json, real_model


def test_a_real_model_gets_a_quote_after_asking_for_the_weight(desk):
    settings = f'model = "{real_model()}"\n[settings]\ntemperature = 0\nmax_tokens = 200\n'
    (desk / "agent.toml").write_text(settings)
    state = clerkwork_json("run", "Quote a shipment by air", cwd=desk)
    assert [question["path"] for question in state["questions"]] == [["weight"]]
    state = clerkwork_json("answer", state["id"], "450", cwd=desk)
    assert state["status"] == "completed"
    entries = clerkwork_json("show", state["id"], cwd=desk)["timeline"]["entries"]
    (quote,) = [entry for entry in entries if entry["kind"] == "call"]
    assert (quote["arguments"]["weight"], quote["result"]["price"]) == (450, "1890.00")
