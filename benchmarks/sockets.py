"""A voice session on OpenAI's Realtime API, with one minute of audio each way and with ten.

Each figure comes from a process of its own, and the fake provider runs in this one.
"""

import asyncio
import base64
import hashlib
import json
import random
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

SECOND = 48_000  # bytes of audio
TURN = 10  # seconds that each side speaks
SENT, RECEIVED = SECOND // 50, SECOND // 10  # bytes in a frame
WORDS = 100  # of an answer: the fake provider sends one with each frame


def audio(side, turn):
    return random.Random(f"{side} {turn}").randbytes(TURN * SECOND)


def words(turn):
    return "".join(f" word{number}" for number in random.Random(turn).sample(range(999), WORDS))


def serve(line):
    from tests.support.sockets import respond

    turn = 0
    line.send("session.created", session={})
    for frame in line.connection:
        if "response.create" in frame[:40]:
            sound = audio("model", turn)
            chunks = [sound[at : at + RECEIVED] for at in range(0, len(sound), RECEIVED)]
            respond(line, words(turn), chunks)
            turn += 1


async def talk(client, turns):
    async with client.realtime.connect(model="gpt-realtime") as connection:
        for turn in range(turns):
            sound, heard, said = audio("user", turn), hashlib.sha256(), ""
            for at in range(0, len(sound), SENT):
                chunk = base64.b64encode(sound[at : at + SENT]).decode()
                await connection.input_audio_buffer.append(audio=chunk)
            await connection.input_audio_buffer.commit()
            await connection.response.create()
            while (event := await connection.recv()).type != "response.done":
                if event.type == "response.output_audio.delta":
                    heard.update(base64.b64decode(event.delta))
                elif event.type == "response.output_audio_transcript.delta":
                    said += event.delta
            assert said == words(turn)
            assert heard.digest() == hashlib.sha256(audio("model", turn)).digest()


def peak_bytes():
    # `getrusage` would count the parent's memory too.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def measure(url, folder, mode, turns):
    import openai

    import llmtape

    client = openai.AsyncOpenAI(api_key="none", base_url=f"{url}/v1")
    for name, count in ("warm", 1), (f"session{turns}", int(turns)):
        tape = llmtape.tape(name, cassette_dir=folder, mode=mode) if mode else nullcontext()
        started = time.process_time()  # The server's work is no part of it.
        with tape:
            asyncio.run(talk(client, count))
    print(json.dumps([time.process_time() - started, peak_bytes()]))


def report(folder, quick):
    from tests.support.sockets import SocketProvider

    provider, seconds = SocketProvider(), {}
    print("| audio each way | mode | CPU time | memory over no tape | cassette | side files |")
    print("|---|---|---|---|---|---|")
    sizes = (1, 2) if quick else (6, 60)
    for turns in sizes:
        for mode in "", "record", "record again", "replay":
            provider.queue(*[serve] * 2 * (mode != "replay"))
            arguments = [provider.url, folder, mode.removesuffix(" again"), str(turns)]
            command = [sys.executable, __file__, *arguments]
            seconds[mode, turns], peak = json.loads(subprocess.check_output(command))
            cells = [f"{turns * TURN} s", mode or "no tape", f"{seconds[mode, turns]:.2f} s"]
            if turns == sizes[1]:
                cells[2] += f" ({seconds[mode, turns] / seconds[mode, sizes[0]]:.1f}×)"
            if not mode:
                floor, cells = peak, [*cells, "", "", ""]
            else:
                share = (peak - floor) / (2 * turns * TURN * SECOND)
                files = list(folder.glob(f"session{turns}_*"))
                own = sum(file.stat().st_size for file in files if file.suffix == ".yaml")
                beside = sum(file.stat().st_size for file in files) - own
                cells += [f"{(peak - floor) / 1e6:.0f} MB ({share:.2f}× its audio)"]
                cells += [f"{own / 1e3:.0f} KB", f"{beside / 1e6:.1f} MB"]
            print(f"| {' | '.join(cells)} |", flush=True)
    provider.stop()


if __name__ == "__main__":
    measure(*sys.argv[1:])
