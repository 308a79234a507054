class Call:
    def __init__(self, expert_id, name, arguments, result): ...
    arguments: object
    expert_id: object
    name: object
    result: object

class ContainsExpected:
    def __init__(self): ...
    def evaluate(self, ctx): ...

class DelegatedTo:
    def __init__(self, experts): ...
    def evaluate(self, ctx): ...
    experts: object

class MaxCost:
    def __init__(self, usd): ...
    def evaluate(self, ctx): ...
    usd: object

class OutputFileContains:
    def __init__(self, path, text=""): ...
    def evaluate(self, ctx): ...
    path: object
    text = ""

async def evaluate(
    app,
    expert,
    dataset,
    *,
    run=None,
    concurrency=4,
    repeat=1,
    timeout=None,
    progress=False,
    session_options=None,
): ...
def read_dataset(path): ...
def regressions(report, baseline, *, tolerance=0): ...
