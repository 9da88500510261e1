"""Gives loopback hosts a round-trip time: delay.py SECONDS FROM_PORT TO_PORT ADDRESS..."""

import asyncio
import sys
from contextlib import suppress


async def carry(reader, writer, delay):
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            loop.call_later(delay, writer.write, data)
    loop.call_later(delay, writer.close)


async def main(round_trip, from_port, to_port, *addresses):
    delay = float(round_trip) / 2

    async def connected(reader, writer):
        # TCP's own handshake takes one round trip.
        await asyncio.sleep(2 * delay)
        far = await asyncio.open_connection(writer.get_extra_info("sockname")[0], int(to_port))
        await asyncio.gather(carry(reader, far[1], delay), carry(far[0], writer, delay))

    server = await asyncio.start_server(connected, list(addresses), int(from_port))
    print("ready", flush=True)
    await server.serve_forever()


asyncio.run(main(*sys.argv[1:]))
