description: Replicas are cut off, slowed, refused, and lose replies.
ci: true
fleet: {nodes: 16, replicas: 3, lease: 3s}
rollout:
  kind: Skyhook
  spec:
    interruptionBudget: {count: 3}
    packages:
      kernel: {interrupt: {type: reboot}}
timeline:
  - {fault: {cutOff: coordinator}, for: 6s}
  - {fault: {deafen: worker}, for: 6s}
  - {fault: {slow: all}, for: 3s}
  - {fault: {errors: all}, for: 4s}
  - {fault: {loseReplies: all}, for: 5s}
expect: {budget: 3}
