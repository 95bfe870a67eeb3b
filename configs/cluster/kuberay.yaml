# A RayCluster that grows GPU workers from zero. It needs the KubeRay operator, and one secret:
#   kubectl create secret generic rungway --from-literal=RAY_AUTH_TOKEN=... \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=... --from-literal=AWS_REGION=...
# Then:
#   kubectl port-forward service/rungway-head-svc 8265
#   rungway submit CONFIG --out s3://BUCKET/RUN --address http://127.0.0.1:8265 --gpus 1 --workers 4 --wait 3600
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rungway
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    env: &environment
      - {name: RAY_AUTH_MODE, value: token}
      - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
      - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9"}
    envFrom: &secrets
      - secretRef: {name: rungway}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}  # the driver runs here, so keep the head off pre-emptible nodes
    template:
      spec:
        containers:
          - name: ray-head
            image: &image rungway:latest  # CHANGE: an image with rungway's dependencies and a C compiler
            env: *environment
            envFrom: *secrets
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4  # CHANGE
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: *image
              env: *environment
              envFrom: *secrets
              resources:
                limits: {cpu: "4", memory: 48Gi, nvidia.com/gpu: "1"}
