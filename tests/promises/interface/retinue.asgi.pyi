class Access:
    def __init__(self, user, *, metadata=None, experts=None, may_approve=True, admin=False): ...
    admin: object
    experts: object
    may_approve: object
    metadata: object
    user: object

def router(app, *, authorize, budget=None, environment=None): ...
