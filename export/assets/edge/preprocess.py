"""Turn a picture into this bundle's input tensor, for a runner of your own."""

from reader.edge.preprocess import main, preprocess

__all__ = ["preprocess"]

if __name__ == "__main__":
    main()
