# One job on Kubernetes, with the KubeRay operator (1.6 or later). Build the Dockerfile, set the image and the
# bucket below, and give every pod the bucket's credentials:
#
#   kubectl create secret generic calibray-s3 --from-env-file=s3.env    # AWS_ACCESS_KEY_ID=... and so on
#   kubectl apply --filename cluster_configs/kuberay.yaml
#   kubectl logs --follow job/calibray
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: calibray
spec:
  entrypoint: >-
    calibray run muon-cnn --address auto --out s3://BUCKET/muon-cnn
    --set models.cnn.training.device=gpu --set models.cnn.training.workers=4
  # If the head is lost, a new cluster runs the same command, which goes on from the run folder.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      # The head runs only the driver.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: &image REGISTRY/calibray:0.1.0
              envFrom: &credentials
                - secretRef: {name: calibray-s3}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                envFrom: *credentials
                resources:
                  requests: {cpu: "14", memory: 48Gi}
                  limits: {cpu: "14", memory: 48Gi}
      - groupName: gpu
        # Simulation, trees and calibration never take or rent these. Without a cpu group, remove the label.
        labels: {calibray: gpu-only}
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                envFrom: *credentials
                resources:
                  requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
