# At most one node of each rack is cordoned at once, whichever rollouts are running.
apiVersion: shoal.dev/v1alpha1
kind: DisruptionLimit
metadata:
  name: one-per-rack
spec:
  maxNodes: 1
  topologyKey: lab.shoal.dev/rack
