cluster_name: growing
max_workers: 2
# Ray's provider for tests starts each node as more processes on the head's machine.
provider:
  type: fake_multinode
  gcs_address: 10.77.0.4:6379
  use_node_id_as_ip: true
  disable_node_updaters: true
  disable_launch_config_check: true
  launch_multiple: true
head_node_type: ray.head.default
available_node_types:
  ray.head.default: {resources: {CPU: 0}, node_config: {}, max_workers: 0}
  worker: {resources: {CPU: 1, object_store_memory: 300000000}, node_config: {}, max_workers: 2}
