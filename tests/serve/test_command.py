import asyncio
import socket
import subprocess
import sys

import httpx2
from support import clerkwork
from support.serving import Server, until


async def test_sigterm_finishes_the_call_in_flight_and_hands_the_rest_over(desk):
    (desk / "hold").touch()
    charges, bearer = desk / "charges.txt", {"authorization": "Bearer chosen-token"}
    with Server(desk, {"CLERKWORK_TOKEN": "chosen-token"}) as server:
        assert "chosen-token" not in server.greeting
        async with httpx2.AsyncClient(base_url=server.url, headers=bearer, timeout=60) as api:
            poll = asyncio.create_task(
                api.post("/api/runs?wait=300", json={"target": "settle", "id": "s"})
            )
            await until(charges.exists)
            async with api.stream("GET", "/api/runs/s/events") as events:
                server.process.terminate()
                await events.aread()
            assert (await poll).json()["status"] == "running"
            await until(lambda: "in flight" in server.errors)
            assert server.process.poll() is None
            (desk / "hold").unlink()
            server.process.communicate()
            assert (server.process.returncode, charges.read_text()) == (0, "deposit\n")

            server.start()
            assert (await api.get("/api/runs/s/wait")).json()["result"] == ["deposit", "rest"]
    assert charges.read_text() == "deposit\nrest\n"
    assert "Traceback" not in server.errors


def test_the_package_loads_fastapi_only_for_the_app():
    code = "import sys, clerkwork.serve as s; s.default_policy; sys.exit('fastapi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_port_that_is_taken(desk):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = clerkwork("serve", "--port", taken.getsockname()[1], cwd=desk)
    assert done.returncode == 2
    assert "already in use" in done.stderr and "--port" in done.stderr
