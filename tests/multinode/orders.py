"""A cloud for Ray's autoscaler, which takes orders for machines in a folder. The test then boots them."""

from pathlib import Path

from ray.autoscaler.node_provider import NodeProvider
from ray.autoscaler.tags import TAG_RAY_NODE_KIND, TAG_RAY_USER_NODE_TYPE


class Cloud(NodeProvider):
    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self.tags = {"machine4": {TAG_RAY_NODE_KIND: "head", TAG_RAY_USER_NODE_TYPE: "head"}}
        self.free = ["machine7", "machine8"]

    def non_terminated_nodes(self, tag_filters):
        return [name for name, tags in self.tags.items() if tag_filters.items() <= tags.items()]

    def node_tags(self, node_id):
        return self.tags[node_id]

    def is_running(self, node_id):
        return node_id in self.tags

    def create_node(self, node_config, tags, count):
        for _ in range(count):
            name = self.free.pop(0)
            self.tags[name] = dict(tags)
            Path(self.provider_config["orders"], name).touch()
