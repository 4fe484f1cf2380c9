"""A database for one task, which stays within a limit of memory by putting the rest in a private temporary folder."""

from tempfile import TemporaryDirectory

from driftline.store import schema

_MEMORY = "400MB"


class Scratch:
    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="driftline-")
        self.folder = self._folder.name
        settings = {
            "memory_limit": _MEMORY,
            "temp_directory": f"{self.folder}/spilled",
            "allocator_flush_threshold": "16MB",
            # Each thread needs memory of its own, so more of them would make a query fail sooner.
            "threads": "2",
            "enable_external_file_cache": "false",
        }
        self.connection = schema.connect(":memory:", settings=settings)

    def close(self) -> None:
        self.connection.close()
        self._folder.cleanup()
