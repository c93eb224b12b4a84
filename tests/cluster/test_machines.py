"""Machines that we do not have: GPUs that PyTorch cannot use, and clouds that rent GPUs."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
import ray
import torch
from packaging.requirements import Requirement
from ray._private.parameter import RayParams
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler.v2.scheduler import NodeTypeConfig, ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated.common_pb2 import LABEL_OPERATOR_NOT_IN
from ruamel.yaml import YAML

from calibray.cluster import internals, nodes, resources
from calibray.cluster.pool import ActorPool
from calibray.errors import InputError
from calibray.training.networks import gpus
from calibray.training.settings import TrainingSettings

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "cluster_configs"


def test_a_gpu_that_pytorch_cannot_use_is_left_out_or_refused(cluster, monkeypatch, caplog):
    if torch.cuda.is_available():
        pytest.skip("needs a machine without a usable GPU")
    [node] = ray.nodes()
    node["Resources"]["GPU"] = 1.0
    monkeypatch.setattr(ray, "nodes", lambda: [node])
    monkeypatch.setattr(resources, "_gpu_faults", {})
    with caplog.at_level("INFO", "calibray"):
        assert not resources.provide(TrainingSettings()).gpu
        with pytest.raises(InputError, match=r"0 GPUs.*PyTorch cannot use the GPUs of .*NVIDIA"):
            resources.provide(TrainingSettings(device="gpu"))
    assert caplog.text.count("They are left out") == 1
    # Ray keeps work for GPUs off that node, and has no other here.
    task = ray.remote(lambda: None)
    kept_off, free = (task.options(label_selector=resources.suitable(gpu)).remote() for gpu in (True, False))
    assert ray.wait([kept_off, free], timeout=60)[0] == [free]
    assert ray.wait([kept_off], timeout=0.2)[0] == []
    ray.cancel(kept_off)


@pytest.mark.gpu
def test_a_gpu_that_pytorch_can_use_is_counted(cluster):
    assert [node.gpus for node in resources.live_nodes()] == [torch.cuda.device_count()]


def test_only_nodes_with_gpus_are_tried_and_each_once(monkeypatch):
    counts, tried = {"plain": 0, "good": 2, "old": 4, "crashing": 1}, []
    listed = [
        {"NodeID": id, "NodeManagerHostname": id, "Alive": True, "Resources": {"CPU": 8, "GPU": count}}
        for id, count in counts.items()
    ]

    def on_every_node(function, nodes):
        tried.extend(node["NodeID"] for node in nodes)
        return {"good": "", "old": "the driver is too old"}

    monkeypatch.setattr(resources, "on_every_node", on_every_node)
    monkeypatch.setattr(resources, "_gpu_faults", {})
    monkeypatch.setattr(ray, "nodes", lambda: listed[:1])
    assert (resources.live_nodes(), tried) == ([resources.Node(8, 0)], [])
    monkeypatch.setattr(ray, "nodes", lambda: listed)
    assert resources.place(TrainingSettings(), resources.live_nodes()) == resources.Placement(2, 4, True)
    assert resources.suitable(gpu=True) == {"ray.io/node-id": "!in(old,crashing)"}
    assert tried == ["good", "old", "crashing"]


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        (
            "The NVIDIA driver on your system is too old (found version 12040). Please",
            "too old.*580 or later",
        ),
        ("CUDA error: no kernel image is available for execution on the device\nCompile", "no kernel.*580"),
        ("CUDA error: out of memory", "^$"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "^$"),
    ],
)
def test_a_fault_names_the_driver_and_a_gpu_that_is_only_full_has_none(monkeypatch, error, fault):
    def ones(size, device):
        if device == "cuda:1":
            raise RuntimeError(error)
        return torch.tensor(1)

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", ones)
    assert re.search(fault, resources._gpu_fault())
    assert gpus.best_device() == "cuda"
    monkeypatch.setattr(torch, "ones", lambda size, device: ones(size, "cuda:1"))
    assert gpus.best_device() == "cpu"


@pytest.mark.parametrize("file", ["aws.yaml", "kuberay.yaml"])
def test_endless_work_for_cpus_makes_rays_autoscaler_rent_no_gpu(file):
    config = YAML(typ="safe").load(CONFIGS / file)
    if file == "kuberay.yaml":
        cluster = {
            "metadata": {"name": "test", "namespace": "test"},
            "spec": config["spec"]["rayClusterSpec"],
        }
        config = _derive_autoscaling_config_from_ray_cr(cluster)
    kinds = {
        name: NodeTypeConfig(
            name, 0, kind["max_workers"], resources=kind["resources"], labels=kind.get("labels", {})
        )
        for name, kind in config["available_node_types"].items()
        if name in ("cpu", "gpu")
    }

    def rented(selector):
        terms = [(key, LABEL_OPERATOR_NOT_IN, [value.removeprefix("!")]) for key, value in selector.items()]
        wanted = ResourceRequestUtil.group_by_count(
            [ResourceRequestUtil.make({"CPU": 1}, None, [terms])] * 600
        )
        reply = ResourceDemandScheduler().schedule(SchedulingRequest(True, kinds, resource_requests=wanted))
        return {launch.instance_type for launch in reply.to_launch}

    assert rented({}) == {"cpu", "gpu"}
    assert rented(ActorPool()._kind._default_options["label_selector"]) == {"cpu"}


def test_a_head_leaves_ray_clients_usual_port_to_others(tmp_path, monkeypatch):
    (tmp_path / "not_ray.py").write_text("import json, sys; json.dump(sys.argv, open(sys.argv[-1], 'w'))")
    monkeypatch.setattr(internals, "RAY_COMMAND", "not_ray")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    with pytest.raises(InputError, match="no token"):
        nodes.run_node(["--head"])
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret")
    assert nodes.run_node(["--head", str(tmp_path / "told")]) == 0
    # Of an option that is given twice, Ray takes the later.
    option, port = json.loads((tmp_path / "told").read_text())[-3].split("=")
    assert option == "--ray-client-server-port"
    assert RayParams(ray_client_server_port=int(port)).ray_client_server_port != 10001


def test_the_image_finds_the_driver_where_gke_mounts_it():
    assert re.search(
        r"^ENV .*LD_LIBRARY_PATH=/usr/local/nvidia/lib64", (CONFIGS / "Dockerfile").read_text(), re.M
    )


@pytest.mark.parametrize(("system", "expected"), [("linux", "xgboost-cpu"), ("darwin", "xgboost")])
def test_no_xgboost_brings_an_nccl_that_would_replace_pytorchs(system, expected):
    wanted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    installed = [
        each.name for each in wanted if not each.marker or each.marker.evaluate({"sys_platform": system})
    ]
    assert [name for name in installed if "xgboost" in name] == [expected]
