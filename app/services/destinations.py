"""Send a message through Apprise. A URL is a secret, so nothing here repeats any part of one."""

import re
from dataclasses import dataclass, field

from pacekeeper.app.render.alerts import Message
from pacekeeper.digest import secret_digest
from pacekeeper.errors import PacekeeperError
from pacekeeper.paths import NOTIFY_VARIABLE

# One URL may hold commas and spaces, as between the recipients of an e-mail.
_BETWEEN_URLS = re.compile(r"[\s,]+(?=[a-zA-Z0-9]+://)")
_FORMS = (
    "Use a Slack or Teams webhook's own URL, mailtos://user:password@host?from=A&to=B for "
    "e-mail, or jsons://host/path for a plain webhook"
)


@dataclass(frozen=True)
class Destination:
    # As in "URL 2 of PACEKEEPER_NOTIFY".
    name: str
    # Stands for the URL in the journal.
    key: str
    url: str = field(repr=False)

    def check(self) -> str | None:
        """What is wrong with the URL, if anything."""
        import apprise  # Slow to import, and most jobs have no URL.

        try:
            if apprise.Apprise.instantiate(self.url):
                return None
        except Exception:  # Its parsers raise errors of all kinds, which may quote the URL.
            pass
        return f"{self.name} is not one that Apprise can use. {_FORMS}."

    def send(self, message: Message) -> str | None:
        """Returns what went wrong, if anything."""
        import apprise

        asset = apprise.AppriseAsset(app_id="Pacekeeper", image_url_mask="", image_url_logo="")
        sender = apprise.Apprise(asset=asset)
        server = apprise.Apprise.instantiate(self.url, asset)
        assert server
        if server.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # A service would refuse a message that is too long for it at every attempt.
            server.overflow_mode = apprise.OverflowMode.SPLIT
        sender.add(server)
        kind = apprise.NotifyType.SUCCESS if message.is_good_news else apprise.NotifyType.WARNING
        if result := sender.notify(message.body, message.title, kind, apprise.NotifyFormat.TEXT):
            return None
        # The rest of its log may hold the URL.
        status = re.search(r"error=(\d{3})\b", "\n".join(line.message for line in result.logs()))
        what = f"answered with status {status[1]}" if status else "was not reached, or refused"
        return (
            f"{self.name} ({server.service_name}) {what}. Check the URL and the network. "
            "The alert is sent next time."
        )


def destinations_in(text: str) -> list[Destination]:
    if not text.strip():
        raise PacekeeperError(f"Set {NOTIFY_VARIABLE} to the URLs that get alerts. {_FORMS}.")
    urls = _BETWEEN_URLS.split(text.strip(", \t\r\n"))
    numbers = {url: number for number, url in enumerate(urls, 1)}
    return [
        Destination(f"URL {number} of {NOTIFY_VARIABLE}", secret_digest(url), url)
        for url, number in numbers.items()
    ]
