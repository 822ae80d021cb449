description: The API server is down for longer than the Lease, and etcd is compacted meanwhile.
ci: true
fleet: {nodes: 12, replicas: 3, lease: 4s}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: outage, for: 6s}
expect: {budget: 3}
