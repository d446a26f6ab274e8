from tests.export.support import cache_folder, exported  # noqa: F401
