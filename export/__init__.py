"""From a bundle's weights to checked ONNX graphs, TensorRT engines and edge bundles."""
