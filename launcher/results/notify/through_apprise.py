"""A program that sends one message, given as JSON on standard input.

In a process of its own, a stuck connection can be ended, and nothing that Apprise prints reaches a log.
"""

import json
import sys

MISSING, BAD_URL, UNDELIVERED = 3, 4, 5


def main() -> int:
    request = json.load(sys.stdin)
    try:
        import apprise
    except ImportError:
        return MISSING
    sender = apprise.Apprise()
    if not sender.add(request["url"]):
        return BAD_URL
    for service in sender:
        if "overflow=" not in request["url"]:  # by default a service gets it whole, and may refuse it
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
    sent = sender.notify(
        body=request["text"],
        title=request["title"],
        notify_type=apprise.NotifyType({"rescue": "warning"}.get(request["event"], request["event"])),
        body_format=apprise.NotifyFormat.TEXT,  # has it escaped for services that read markup
    )
    return 0 if sent else UNDELIVERED


if __name__ == "__main__":
    sys.exit(main())
