from harness.node import shell_pod


def test_berth_binds_a_pod_and_the_kubelet_runs_it(node):
    node.cluster.create(shell_pod("plain", "hostname; ls /dev | grep -c nvidia || true"))
    node.await_phase("Succeeded", "plain")
    assert node.logs("plain").split() == ["plain", "0"]
    node.delete_pods("plain")
