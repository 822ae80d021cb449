# It has room for all, so it holds no node back, but both versions must keep its holders.
apiVersion: shoal.dev/v1alpha1
kind: DisruptionLimit
metadata: {name: by-rack}
spec: {maxNodes: 6, topologyKey: lab.shoal.dev/rack}
---
apiVersion: nodewright.nvidia.com/v1alpha1
kind: NodeWright
metadata: {name: wright}
spec:
  nodeSelectors:
    matchExpressions: [{key: lab.shoal.dev/rack, operator: In, values: [rack-0, rack-2]}]
  interruptionBudget: {count: 3}
  packages:
    kernel:
      image: registry.example.com/kernel
      version: 6.8.0
      interrupt: {type: reboot}
    tuning:
      image: registry.example.com/tuning
      version: 1.2.0
      dependsOn: {kernel: 6.8.0}
      configMap: {sysctl.conf: vm.swappiness = 1}
---
apiVersion: skyhook.nvidia.com/v1alpha1
kind: Skyhook
metadata: {name: hook}
spec:
  nodeSelectors:
    matchExpressions: [{key: lab.shoal.dev/rack, operator: In, values: [rack-1, rack-3]}]
  interruptionBudget: {count: 3}
  packages:
    kernel:
      image: registry.example.com/kernel
      version: 6.8.0
      interrupt: {type: reboot}
    tuning:
      image: registry.example.com/tuning
      version: 1.2.0
      dependsOn: {kernel: 6.8.0}
      configMap: {sysctl.conf: vm.swappiness = 1}
