"""What runs on each SSH host: a scheduler or workers, for as long as the connection lasts.

The driver sends this file's text and then its arguments on standard input. So the host needs only
Dask, and the TLS keys appear in no command line.
"""

import asyncio
import json
import os
import threading
import time
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

READY = "orchestrator: listening at"


async def serve(cls: str, args: list[str], options: dict[str, Any], count: int) -> None:
    loop, hung_up = asyncio.get_running_loop(), asyncio.Event()

    def wait_for_hangup() -> None:
        os.read(0, 1)
        loop.call_soon_threadsafe(hung_up.set)
        time.sleep(10)
        os._exit(1)

    threading.Thread(target=wait_for_hangup, daemon=True).start()
    servers = [resolve_name(cls)(*args, **options) for _ in range(count)]
    await asyncio.gather(*servers)
    print(READY, getattr(servers[0], "contact_address", None) or servers[0].address, flush=True)
    finished = asyncio.gather(*(server.finished() for server in servers))
    ends: list[asyncio.Future[Any]] = [finished, asyncio.create_task(hung_up.wait())]
    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*(server.close() for server in servers))


if __name__ == "__main__":
    import dask

    arguments = json.loads(input())
    dask.config.update(dask.config.global_config, arguments.pop("config"))
    # Dask imports from a folder in here. In /tmp itself, another user could have made it first.
    with TemporaryDirectory() as private:
        folder = dask.config.get("temporary-directory", None) or private
        dask.config.set({"temporary-directory": folder})
        asyncio.run(serve(**arguments))
