"""Reach people where they are: Slack, email, webhooks, and channels of your own."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

# Loaded on first use, so that nobody needs the extra of a channel that they do not have.
_EXPORTS = {
    "email.channel": ["Email"],
    "inbox": ["Inbox"],
    "protocol": ["Button", "Channel", "Incoming", "Outgoing", "TryLater", "Undeliverable"],
    "running": ["Channels"],
    "slack": ["Slack"],
    "webhook": ["Webhook"],
}

if TYPE_CHECKING:
    from clerkwork.channels.email.channel import Email as Email
    from clerkwork.channels.inbox import Inbox as Inbox
    from clerkwork.channels.protocol import Button as Button
    from clerkwork.channels.protocol import Channel as Channel
    from clerkwork.channels.protocol import Incoming as Incoming
    from clerkwork.channels.protocol import Outgoing as Outgoing
    from clerkwork.channels.protocol import TryLater as TryLater
    from clerkwork.channels.protocol import Undeliverable as Undeliverable
    from clerkwork.channels.running import Channels as Channels
    from clerkwork.channels.slack import Slack as Slack
    from clerkwork.channels.webhook import Webhook as Webhook
else:
    lazy(__name__, _EXPORTS)
