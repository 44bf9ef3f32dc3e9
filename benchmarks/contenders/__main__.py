import asyncio
import importlib
import inspect
import json
import sys

measured = getattr(importlib.import_module(f"contenders.{sys.argv[1]}"), sys.argv[2])()
print(json.dumps(asyncio.run(measured) if inspect.iscoroutine(measured) else measured))
