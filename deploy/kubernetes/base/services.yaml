apiVersion: v1
kind: Service
metadata:
  name: capsserve
spec:
  ports:
    - {name: http, port: 3000, targetPort: http, appProtocol: http}
    # For a gateway or a mesh, which balances each call.
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# A cluster IP balances connections, and a gRPC client keeps only one. This name resolves to every ready pod instead,
# for clients that use the round_robin policy.
apiVersion: v1
kind: Service
metadata:
  name: capsserve-headless
spec:
  clusterIP: None
  ports:
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
