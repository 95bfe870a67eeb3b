# A RayCluster that grows GPU workers from zero. It needs the KubeRay operator, and one secret:
#   kubectl create secret generic rungway --from-literal=RAY_AUTH_TOKEN=... \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=... --from-literal=AWS_REGION=...
# Each of its keys becomes a variable on the head and the workers. So add HF_TOKEN for a gated model, and for a
# hosted judge the name that the study gives as `key_variable`. Then, with the same RAY_AUTH_TOKEN:
#   kubectl port-forward service/rungway-head-svc 8265
#   rungway submit CONFIG --out s3://BUCKET/RUN --address http://127.0.0.1:8265 --gpu-type H100 --workers 4 --wait 3600
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rungway
spec:
  rayVersion: "2.61.0"  # CHANGE: the image's. Without it, or on an older KubeRay, the probes need wget there
  enableInTreeAutoscaling: true
  autoscalerOptions:
    # The container that makes a worker wait for the head needs the token, and gets `env` but not `envFrom`.
    env: &environment
      - {name: RAY_AUTH_MODE, value: token}
      - {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: rungway, key: RAY_AUTH_TOKEN}}}
      - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
      - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9"}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}  # the driver runs here, so keep the head off pre-emptible nodes
    template:
      spec:
        restartPolicy: Never  # KubeRay replaces a failed pod; the autoscaler expects one Ray node in a pod's life
        containers:
          - name: ray-head
            # CHANGE: an image with rungway's dependencies, bash, a C compiler and a home that can be written to.
            image: &image rungway:latest
            # KubeRay runs this before `ray start`. A head asks cloud metadata servers unless its home holds the file.
            args: ["echo '{}' >~/ray_bootstrap_config.yaml"]
            env: *environment
            envFrom: &secrets
              - secretRef: {name: rungway}
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4  # CHANGE
      rayStartParams:
        # Actors ask for a type of GPU, and the autoscaler adds only nodes that are declared to have it.
        # CHANGE: spell it as Ray detects it. If Kubernetes has other types, add a nodeSelector too.
        resources: '"{\"accelerator_type:H100\": 1}"'
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-worker
              image: *image
              env: *environment
              envFrom: *secrets
              resources:
                limits: {cpu: "4", memory: 48Gi, nvidia.com/gpu: "1"}
