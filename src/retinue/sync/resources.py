"""`app.files`, `app.schedules` and their like, blocking."""

from retinue.app import listeners, resources, schedules, workspace
from retinue.sync.mirror import Mirror, blocking


class Files(Mirror, of=resources.Files):
    """`app.files`, blocking."""

    add = blocking(resources.Files.add)
    get = blocking(resources.Files.get)
    list = blocking(resources.Files.list)
    save = blocking(resources.Files.save)
    delete = blocking(resources.Files.delete)


class Skills(Mirror, of=resources.Skills):
    """`app.skills`, blocking."""

    add = blocking(resources.Skills.add)
    get = blocking(resources.Skills.get)
    list = blocking(resources.Skills.list)
    list_versions = blocking(resources.Skills.list_versions)
    delete = blocking(resources.Skills.delete)


class Memories(Mirror, of=resources.Memories):
    """`app.memories`, blocking."""

    create = blocking(resources.Memories.create)
    get = blocking(resources.Memories.get)
    list = blocking(resources.Memories.list)
    delete = blocking(resources.Memories.delete)
    read = blocking(resources.Memories.read)
    write = blocking(resources.Memories.write)
    delete_entry = blocking(resources.Memories.delete_entry)
    list_entries = blocking(resources.Memories.list_entries)
    list_versions = blocking(resources.Memories.list_versions)


class Credentials(Mirror, of=resources.Credentials):
    """`app.credentials`, blocking."""

    add = blocking(resources.Credentials.add)
    get = blocking(resources.Credentials.get)
    list = blocking(resources.Credentials.list)
    rotate = blocking(resources.Credentials.rotate)
    revoke = blocking(resources.Credentials.revoke)
    delete = blocking(resources.Credentials.delete)
    reencrypt = blocking(resources.Credentials.reencrypt)


class Schedules(Mirror, of=schedules.Schedules):
    """`app.schedules`, blocking."""

    set = blocking(schedules.Schedules.set)
    get = blocking(schedules.Schedules.get)
    list = blocking(schedules.Schedules.list)
    pause = blocking(schedules.Schedules.pause)
    resume = blocking(schedules.Schedules.resume)
    run_now = blocking(schedules.Schedules.run_now)
    list_runs = blocking(schedules.Schedules.list_runs)
    delete = blocking(schedules.Schedules.delete)


class Listeners(Mirror, of=listeners.Listeners):
    """`app.listeners`, blocking."""

    list = blocking(listeners.Listeners.list)
    list_undelivered = blocking(listeners.Listeners.list_undelivered)
    resend = blocking(listeners.Listeners.resend)
    delete = blocking(listeners.Listeners.delete)


class SessionWorkspace(Mirror, of=workspace.SessionWorkspace):
    """`session.workspace`, blocking."""

    run = blocking(workspace.SessionWorkspace.run)
    read = blocking(workspace.SessionWorkspace.read)
    write = blocking(workspace.SessionWorkspace.write)
