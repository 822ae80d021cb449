description: With a budget of one, watches lag, fall silent and expire.
ci: true
fleet: {nodes: 5, replicas: 3, lease: 3s}
rollout:
  kind: NodeWright
  spec:
    interruptionBudget: {count: 1}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {lagWatches: all}, for: 8s}
  - {fault: {silenceWatches: all}, for: 1s}
  - {fault: {expireWatches: all}, for: 1s}
expect: {budget: 1}
