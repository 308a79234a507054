OVERFLOW: object
REFUSAL: object
REJECTED: object

class Confined:
    def __init__(self, argv, pass_fds): ...
    argv: object
    pass_fds: object

class Fault:
    def __init__(
        self, code, message, usage=..., retryable=False, retry_after=None, unreachable=False
    ): ...
    code: object
    message: object
    retry_after: object
    retryable: object
    unreachable: object
    usage: object

class Host:
    def __init__(self, *args, **kwargs): ...
    instructions: object
    note: object
    async def open(self): ...
    output_schema: object
    def progress(self, usage=None): ...
    def show(self, channel, text): ...
    tools: object
    async def workplace(self): ...

class OpenStep:
    def __init__(self, *args, **kwargs): ...
    async def abandon(self, call_id): ...
    async def allowed(self, call_id): ...
    async def ask(self, call): ...
    async def call(self, said, call, opaque): ...
    async def finish(self, call_id, text, outcome): ...
    async def result(self, call_id): ...
    stopped: object

class Reply:
    def __init__(self, parts, usage, model, stop="done", opaque=None): ...
    model: object
    opaque: object
    parts: object
    stop: object
    usage: object

class Runtime:
    def __init__(self, *args, **kwargs): ...
    async def aclose(self): ...
    kind: object
    name: object
    stateful: object
    steerable: object
    async def step(self, transcript, host): ...
    async def traits(self): ...

class ToolSpec:
    def __init__(self, name, description, parameters, search=None): ...
    description: object
    name: object
    parameters: object
    search: object

class Traits:
    def __init__(self, window=None, priced=True, price=None): ...
    price: object
    priced: object
    window: object

class TranscriptView:
    def __init__(self, *args, **kwargs): ...
    memo: object
    messages: object

class Workplace:
    def __init__(self, *args, **kwargs): ...
    def confine(self, argv, readable): ...
    folder: object
    has_sandbox: object
    home: object
