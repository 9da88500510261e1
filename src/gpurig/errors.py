"""The failures that users see. Each message names the cause and the next step."""


class GpurigError(Exception):
    """A failure that is reported as a message, never as a traceback."""


class InputError(GpurigError):
    """The stack, the inventory or an argument is wrong. Nothing was touched."""


class ImpossibleStack(InputError):
    """No choice of versions satisfies the stack on this machine."""


class Declined(GpurigError):
    """The user saw the plan and said no."""


class HostError(GpurigError):
    """One host could not be read or changed. Other hosts go on."""


class Deferred(HostError):
    """The host is not ready for the next step, as a pending finding says. It has not failed."""


class Unreachable(HostError):
    """The connection to a host could not be made, or was lost."""
