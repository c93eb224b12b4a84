# Ray's cluster launcher, on AWS. From the top of the repository:
#
#   ray up cluster_configs/aws.yaml
#   ray dashboard cluster_configs/aws.yaml    # keeps a tunnel open to the Jobs API
#   calibray submit muon-cnn --address http://127.0.0.1:8265 --out s3://BUCKET/muon-cnn \
#       --set models.cnn.training.device=gpu --set models.cnn.training.workers=4
#   ray down cluster_configs/aws.yaml
#
# Set the region and the image below first, and make two IAM instance profiles. Both may read and write your
# bucket. calibray-head may also manage EC2 instances, and pass calibray-worker's role to them (iam:PassRole).
cluster_name: calibray
# `ray up` makes ~/.ray/auth_token and copies it to the nodes. `calibray submit` reads the same file.
auth_mode: token
max_workers: 20
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # The head runs only the driver. It is the one machine that a job cannot outlive, so it is not a spot instance.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # Your region's "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04)". Ray's default is too old.
      ImageId: &image ami-SET-THIS
      IamInstanceProfile: {Name: calibray-head}
      BlockDeviceMappings: &disks
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 32}
    node_config:
      InstanceType: c6i.8xlarge
      ImageId: *image
      IamInstanceProfile: {Name: calibray-worker}
      BlockDeviceMappings: *disks
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    # Simulation, trees and calibration never take or rent these. Without a cpu group, remove the label.
    labels: {calibray: gpu-only}
    node_config:
      InstanceType: g6.12xlarge
      ImageId: *image
      IamInstanceProfile: {Name: calibray-worker}
      BlockDeviceMappings: *disks
      InstanceMarketOptions: {MarketType: spot}

file_mounts:
  ~/calibray/platform: platform
  ~/calibray/jobs: jobs
  ~/calibray/pyproject.toml: pyproject.toml
  ~/calibray/constraints.txt: constraints.txt
  ~/calibray/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - python3 -m pip install --user uv
  - test -d ~/venv || python3 -m uv venv --python 3.11 ~/venv
  - cd ~/calibray && python3 -m uv pip install --python ~/venv/bin/python --constraint constraints.txt '.[geant4]' boto3
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
  # Only jobs that simulate with Geant4 need these two.
  - sudo apt-get update && sudo apt-get install --yes -o DPkg::Lock::Timeout=600 libgl1 libsm6 libxext6
  - ~/venv/bin/calibray data install-geant4
head_setup_commands: []
worker_setup_commands: []

# These machines are the cluster's alone. The Jobs API listens on loopback, and is reached through the tunnel.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL= ray start --head --port=6379 --disable-usage-stats
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
