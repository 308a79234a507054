from retinue import Expert, Text, Usage
from retinue.runtime import Fault, Host, Reply, Traits, TranscriptView


class Echo:
    kind = name = "echo"
    steerable, stateful = True, False

    async def traits(self) -> Traits:
        return Traits()

    async def step(self, transcript: TranscriptView, host: Host) -> Reply | Fault:
        return Reply((Text(transcript.messages[-1].text),), Usage(), self.name)

    async def aclose(self) -> None:
        pass


echo = Expert("echo", runtime=Echo())
