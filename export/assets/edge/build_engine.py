"""Build this bundle's TensorRT engines, and keep those that answer as PyTorch does."""

from reader.edge.build_engine import main

if __name__ == "__main__":
    main()
