from capsserve.errors import CapsserveError


class ExportError(CapsserveError):
    """A network cannot be exported, or the export does not match it."""
