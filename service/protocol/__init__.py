"""What HTTP and gRPC share: options, and the tensors of the Open Inference Protocol."""
