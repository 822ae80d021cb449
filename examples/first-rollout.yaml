# Installs a kernel on every Linux node and reboots it, four nodes at a time.
apiVersion: nodewright.nvidia.com/v1alpha1
kind: NodeWright
metadata:
  name: new-kernel
spec:
  nodeSelectors:
    matchLabels:
      kubernetes.io/os: linux
  interruptionBudget:
    count: 4
  packages:
    kernel:
      image: registry.example.com/packages/kernel
      version: 6.8.0
      interrupt:
        type: reboot
