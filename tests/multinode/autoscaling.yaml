cluster_name: growing
max_workers: 2
provider:
  type: external
  module: orders.Cloud
  orders: /run/orders
  disable_node_updaters: true
  disable_launch_config_check: true
head_node_type: head
available_node_types:
  head: {resources: {CPU: 0}, node_config: {}, max_workers: 0}
  worker: {resources: {CPU: 1}, node_config: {}, max_workers: 2}
idle_timeout_minutes: 5
file_mounts: {}
cluster_synced_files: []
initialization_commands: []
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands: []
worker_start_ray_commands: []
