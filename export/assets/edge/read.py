"""Read pictures with this bundle, as capsserve does."""

from reader.edge.read import Reader, main

__all__ = ["Reader"]

if __name__ == "__main__":
    raise SystemExit(main())
