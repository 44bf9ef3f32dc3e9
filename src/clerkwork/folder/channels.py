"""The channels that `agent.toml` declares under `[channels.NAME]`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from clerkwork import channels
from clerkwork.errors import UsageError
from clerkwork.folder.code import names_in
from clerkwork.folder.config import AGENT_KEYS, Config
from clerkwork.folder.layout import entry
from clerkwork.folder.loading import Folder
from clerkwork.folder.problems import Problems
from clerkwork.suggestions import suggestion

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk

_BUILT_IN = {"slack": "Slack", "email": "Email", "webhook": "Webhook"}


def load_channels(folder: Folder, clerk: "Clerk", **options: Any) -> "channels.Channels | None":
    """The folder's channels, ready to be entered, or None if it declares none."""
    if not folder.config.get("channels"):
        return None
    found, url = read_channels(folder, problems := Problems())
    problems.raise_first()
    return channels.Channels(clerk, found, url=url, **options)


def read_channels(folder: Folder, problems: Problems) -> "tuple[list[channels.Channel], str]":
    """Apart from the rest, so that a command that serves no channel needs none of their secrets."""
    from clerkwork.channels.settings import checked_url

    config = Config(entry(folder.path, "agent.toml"), AGENT_KEYS, problems)
    url = config.expanded("public_url", value=config.values.get("public_url", ""))
    try:
        checked_url(url)
    except ValueError as error:
        if "${" not in url:
            problem = f"Channels need `public_url`, where people reach this server: {error}."
            config.complain(("public_url",) if url else ("channels",), problem)
    found = []
    for name, table in config.values.get("channels", {}).items():
        with problems.at(config.file, config.line("channels", name)):
            if not isinstance(table, dict):
                raise UsageError(f"`channels.{name}` must be a table, as in [channels.slack].")
            known = len(problems.found)
            settings = config.expanded("channels", name, value=table)
            if len(problems.found) == known:
                found += _channel(folder, config, name, settings)
    return found, url


def _channel(
    folder: Folder, config: Config, name: str, settings: dict[str, Any]
) -> "list[channels.Channel]":
    from clerkwork.channels.settings import WrongSettings

    kind = _class_of(folder.path, str(settings.pop("type", name)))
    try:
        channel = kind(name, **settings)
    except WrongSettings as error:
        for key, problem in error.problems:
            config.complain(("channels", name, *key), problem)
        return []
    agents = [target.name for target in folder.targets if target.kind == "agent"]
    if channel.agent and channel.agent not in agents:
        problem = f"There is no agent `{channel.agent}`. {suggestion(channel.agent, agents)}"
        config.complain(("channels", name, "agent"), problem)
    targets = [target.name for target in folder.targets]
    for target in channel.starts if isinstance(channel, channels.Webhook) else ():
        if target not in targets:
            problem = f"There is no target `{target}` to start. {suggestion(target, targets)}"
            config.complain(("channels", name, "starts"), problem)
    return [channel]


def _class_of(root: Path, kind: str) -> "type[channels.Channel]":
    own = {file.stem: file for file in (root / "channels").glob("[!_.]*.py")}
    if kind in own:
        names = names_in(own[kind])
        classes = [each for each in names.values() if isinstance(each, type)]
        defined = [each for each in classes if each.__module__ == names["__name__"]]
        found = [each for each in defined if issubclass(each, channels.Channel)]
        if len(found) != 1:
            raise UsageError(f"channels/{kind}.py must define one subclass of `Channel`.")
        return found[0]
    if kind not in _BUILT_IN:
        hint = suggestion(kind.lower(), [*_BUILT_IN, *own])
        raise UsageError(f"There is no type of channel `{kind}`. Set `type`. {hint}")
    built_in: type[channels.Channel] = getattr(channels, _BUILT_IN[kind])
    return built_in
